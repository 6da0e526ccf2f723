// Package trackerclient calls trackers and busy probes. Tenants control most of these servers, so it
// follows no redirect, uses no proxy, inflates nothing and caps every reply.
package trackerclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	// maxSmallReply caps the answers of busy probes and to warnings.
	maxSmallReply  = 64 << 10
	maxHeaderBytes = 8 << 10
	// idleTimeout is how long a connection is kept. A tracker closes it after 30 idle seconds.
	idleTimeout = 25 * time.Second
)

// Client is safe for concurrent use. A call has no deadline but its context's.
type Client struct {
	// A bare transport follows no redirect, and spares each poll the bookkeeping for one.
	transport http.RoundTripper
}

// New returns a client that shows nodeTLS, which may be nil, to node trackers.
func New(nodeTLS *tls.Config) *Client {
	return &Client{
		transport: &pollTransport{idle: map[string]*keptConn{}, others: &http.Transport{
			TLSClientConfig:        nodeTLS,
			TLSHandshakeTimeout:    10 * time.Second,
			DisableCompression:     true,
			MaxResponseHeaderBytes: maxHeaderBytes,
			// One small connection per server is kept, since a new one for each poll would fill the
			// node's connection-tracking table.
			MaxIdleConnsPerHost: 1,
			IdleConnTimeout:     idleTimeout,
			ReadBufferSize:      1 << 10,
			WriteBufferSize:     512,
		}},
	}
}

// StatusError is an answer other than 200.
type StatusError struct {
	URL  string
	Code int
}

func (e *StatusError) Error() string { return fmt.Sprintf("%s answered HTTP %d", e.URL, e.Code) }

// Status asks a sidecar.
func (c *Client) Status(ctx context.Context, sidecar netip.AddrPort) (trackerapi.Status, error) {
	// A missing total is not zero: another program on the port must not read as idle.
	type strictStatus struct {
		trackerapi.Status
		Total *int `json:"total"`
	}
	reply, err := call[strictStatus](ctx, c, "http://"+sidecar.String()+trackerapi.StatusPath, nil, trackerapi.MaxReplyBytes)
	if err != nil {
		return trackerapi.Status{}, err
	}
	if reply.Total == nil || *reply.Total < 0 {
		return trackerapi.Status{}, errors.New(sidecar.String() + ` is not a tracker: its answer has no valid "total"`)
	}
	reply.Status.Total = *reply.Total
	return reply.Status, nil
}

// NodeStatus asks a node tracker.
func (c *Client) NodeStatus(ctx context.Context, node netip.AddrPort) (trackerapi.NodeStatus, error) {
	return call[trackerapi.NodeStatus](ctx, c, "https://"+node.String()+trackerapi.NodeStatusPath, nil, trackerapi.MaxNodeReplyBytes)
}

// Busy asks a busy probe.
func (c *Client) Busy(ctx context.Context, url string) (busy bool, reason string, err error) {
	reply, err := call[struct {
		Busy   *bool  `json:"busy"`
		Reason string `json:"reason"`
	}](ctx, c, url, nil, maxSmallReply)
	if err == nil && reply.Busy == nil {
		err = errors.New(url + ` answered without "busy"`)
	}
	if err != nil {
		return false, "", fmt.Errorf("busy probe: %w", err)
	}
	return *reply.Busy, reply.Reason, nil
}

// Warn has the sidecar, or the node tracker if there is no sidecar, show a warning.
func (c *Client) Warn(ctx context.Context, sidecar, node netip.AddrPort, warning trackerapi.Warning) (trackerapi.WarnResult, error) {
	url := "https://" + node.String()
	if sidecar.IsValid() {
		url = "http://" + sidecar.String()
	}
	body, err := json.Marshal(warning)
	if err != nil {
		return trackerapi.WarnResult{}, err
	}
	return call[trackerapi.WarnResult](ctx, c, url+trackerapi.WarnPath, body, maxSmallReply)
}

// call is a GET, or a POST if there is a body.
func call[T any](ctx context.Context, c *Client, url string, body []byte, limit int) (T, error) {
	var reply T
	method, content := http.MethodGet, io.Reader(nil)
	if body != nil {
		method, content = http.MethodPost, bytes.NewReader(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, url, content)
	if err != nil {
		return reply, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return reply, fmt.Errorf("%s %s: %w", method, url, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return reply, &StatusError{URL: url, Code: response.StatusCode}
	}
	data := spareReplies.Get().(*bytes.Buffer)
	defer spare(data)
	if _, err := data.ReadFrom(io.LimitReader(response.Body, int64(limit)+1)); err != nil {
		return reply, fmt.Errorf("read %s: %w", url, err)
	}
	if data.Len() > limit {
		return reply, fmt.Errorf("%s answered more than %d bytes", url, limit)
	}
	if err := json.Unmarshal(data.Bytes(), &reply); err != nil {
		return reply, fmt.Errorf("%s did not answer the JSON we expect: %w", url, err)
	}
	return reply, nil
}

var spareReplies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// spare keeps the buffer of an ordinary reply for the next. One that a huge reply has grown is let go.
func spare(data *bytes.Buffer) {
	if data.Cap() <= maxSmallReply {
		data.Reset()
		spareReplies.Put(data)
	}
}
