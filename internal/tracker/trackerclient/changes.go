package trackerclient

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"

	"github.com/holdfast-operator/holdfast/internal/text/jsonlimit"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// NodeChanges waits until a node tracker has seen a followed pod change, or says that none has.
func (c *Client) NodeChanges(ctx context.Context, node netip.AddrPort, request trackerapi.ChangesRequest) (trackerapi.NodeChanges, error) {
	url := "https://" + node.String() + trackerapi.NodeChangesPath
	body, err := json.Marshal(request)
	if err != nil {
		return trackerapi.NodeChanges{}, err
	}
	reply, err := call[struct {
		Cursor trackerapi.Cursor      `json:"cursor"`
		Pods   jsonlimit.List[string] `json:"pods"`
	}](ctx, c, http.MethodPost, url, "", body, trackerapi.MaxReplyBytes)
	if err != nil {
		return trackerapi.NodeChanges{}, err
	}
	pods, more, err := reply.Pods.First(maxContainers)
	switch {
	case err != nil:
	case more:
		err = errors.New("it lists more pods than a node can run")
	case reply.Cursor.Run != request.Since.Run || reply.Cursor.Scan < request.Since.Scan:
		err = errors.New("its cursor does not follow the request's") // So an empty object never reads as "no change".
	default:
		return trackerapi.NodeChanges{Cursor: reply.Cursor, Pods: pods}, nil
	}
	return trackerapi.NodeChanges{}, wrongFormat(url, err)
}
