package trackerclient

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"

	"github.com/holdfast-operator/holdfast/internal/text/jsonlimit"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// Dedicated returns a client for one request at a time on a connection of its own, which ends with ctx. It is for long
// polls of every node at once: an http.Transport would add two goroutines to each, which doubles their memory.
func (c *Client) Dedicated(ctx context.Context, node netip.AddrPort) (*Client, error) {
	conn, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: c.nodeTLS}).DialContext(ctx, "tcp", node.String())
	if err != nil {
		return nil, noAnswer(ctx, "https://"+node.String(), err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	single := &oneConnection{conn: conn, limit: io.LimitedReader{R: conn}}
	single.replies = bufio.NewReaderSize(&single.limit, 256)
	return &Client{transport: single, pacer: c.pacer}, nil
}

// oneConnection obeys only the deadline of a request's context, and is of no use after an error.
type oneConnection struct {
	conn    net.Conn
	limit   io.LimitedReader
	replies *bufio.Reader
}

func (c *oneConnection) RoundTrip(request *http.Request) (*http.Response, error) {
	deadline, _ := request.Context().Deadline()
	if err := errors.Join(c.conn.SetDeadline(deadline), request.Write(c.conn)); err != nil {
		return nil, err
	}
	c.limit.N = maxHeaderBytes + 2*trackerapi.MaxReplyBytes
	return http.ReadResponse(c.replies, request)
}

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
