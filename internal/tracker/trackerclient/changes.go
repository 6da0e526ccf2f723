package trackerclient

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/jsonlimit"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// NodeWatch is a connection for the long polls of one node tracker, one at a time. It is of no use after an error.
// There is one for every node, and an http.Transport would double their memory with two more goroutines for each.
type NodeWatch struct {
	url     string
	conn    net.Conn
	limit   io.LimitedReader
	replies *bufio.Reader
}

// WatchNode connects to a node tracker, until ctx ends.
func (c *Client) WatchNode(ctx context.Context, node netip.AddrPort) (*NodeWatch, error) {
	url := "https://" + node.String() + trackerapi.NodeChangesPath
	conn, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: c.nodeTLS}).DialContext(ctx, "tcp", node.String())
	if err != nil {
		return nil, noAnswer(ctx, url, err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	w := &NodeWatch{url: url, conn: conn, limit: io.LimitedReader{R: conn}}
	w.replies = bufio.NewReaderSize(&w.limit, 256)
	return w, nil
}

// Changes waits until the tracker has seen a followed pod change, or says that none has.
func (w *NodeWatch) Changes(request trackerapi.ChangesRequest, timeout time.Duration) (trackerapi.NodeChanges, error) {
	err := w.send(request, timeout)
	if err == nil {
		// The wait is here, and not deep in the reading of a reply, so that the goroutine's stack can shrink meanwhile.
		_, err = w.replies.Peek(1)
	}
	if err != nil {
		return trackerapi.NodeChanges{}, err
	}
	return w.receive(request.Since)
}

func (w *NodeWatch) send(request trackerapi.ChangesRequest, timeout time.Duration) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	post, err := http.NewRequest(http.MethodPost, w.url, bytes.NewReader(body)) //nolint:noctx // The connection has the deadline.
	if err != nil {
		return err
	}
	w.limit.N = trackerapi.MaxReplyBytes
	var whole bytes.Buffer
	if err := errors.Join(w.conn.SetDeadline(time.Now().Add(timeout)), post.Write(&whole)); err != nil {
		return err
	}
	_, err = whole.WriteTo(w.conn)
	return err
}

func (w *NodeWatch) receive(since trackerapi.Cursor) (trackerapi.NodeChanges, error) {
	response, err := http.ReadResponse(w.replies, nil)
	if err != nil {
		return trackerapi.NodeChanges{}, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return trackerapi.NodeChanges{}, newStatusError(w.url, response)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return trackerapi.NodeChanges{}, err
	}
	changes, err := decodeChanges(body, since)
	if err != nil {
		err = wrongFormat(w.url, err)
	}
	return changes, err
}

func decodeChanges(body []byte, since trackerapi.Cursor) (trackerapi.NodeChanges, error) {
	var reply struct {
		Cursor trackerapi.Cursor      `json:"cursor"`
		Pods   jsonlimit.List[string] `json:"pods"`
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return trackerapi.NodeChanges{}, err
	}
	pods, more, err := reply.Pods.First(maxContainers)
	switch {
	case err != nil:
	case more:
		err = errors.New("it lists more pods than a node can run")
	case reply.Cursor.Run != since.Run || reply.Cursor.Scan < since.Scan:
		err = errors.New("its cursor does not follow the request's") // So an empty object never reads as "no change".
	default:
		return trackerapi.NodeChanges{Cursor: reply.Cursor, Pods: pods}, nil
	}
	return trackerapi.NodeChanges{}, err
}
