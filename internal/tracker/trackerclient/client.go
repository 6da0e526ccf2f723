// Package trackerclient calls trackers and busy probes. Tenants control most of these servers, so it
// follows no redirect, uses no proxy, decompresses nothing, and caps both what it reads and what it decodes.
package trackerclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"
	"unicode/utf8"

	"github.com/holdfast-operator/holdfast/internal/text/jsonlimit"
	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	// maxSmallReply caps the reply to a busy probe or a warning.
	maxSmallReply  = 64 << 10
	maxHeaderBytes = 8 << 10
	// maxSessions leaves room for a tracker of someone else's that lists more than ours do.
	maxSessions = 4 * trackerapi.MaxSessions
	maxFailures = 64
	// idleTimeout is how long a connection is kept. A tracker closes it after 30 idle seconds.
	idleTimeout = 25 * time.Second
	// connectTimeout bounds a dial and a handshake, which net/http continues after their request is cancelled.
	connectTimeout = 10 * time.Second
	// occasionalConnections take about 35 KiB each.
	occasionalConnections = 512
)

// Client is safe for concurrent use. The caller's context must bound each call.
type Client struct {
	// The transport is used without an http.Client, which would follow redirects.
	transport http.RoundTripper
	nodeTLS   *tls.Config
	pacer     *pacer
	tenant    string
}

// New returns a client that presents nodeTLS, which may be nil, to node trackers.
func New(nodeTLS *tls.Config) *Client { return newClient(nodeTLS, 0) }

// NewOccasional is New for servers that are not polled. It keeps only the connections that were used last.
func NewOccasional(nodeTLS *tls.Config) *Client { return newClient(nodeTLS, occasionalConnections) }

func newClient(nodeTLS *tls.Config, maxIdle int) *Client {
	return &Client{pacer: newPacer(), nodeTLS: nodeTLS, transport: &http.Transport{
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        nodeTLS,
		TLSHandshakeTimeout:    connectTimeout,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		// One connection is kept to each server. A new one for each poll would fill the node's connection-tracking table.
		MaxIdleConns:        maxIdle,
		MaxIdleConnsPerHost: 1,
		IdleConnTimeout:     idleTimeout,
		ReadBufferSize:      1 << 10,
		WriteBufferSize:     512,
	}}
}

// For returns a client with the same connections, whose large replies take turns with those of other tenants.
func (c *Client) For(tenant string) *Client {
	own := *c
	own.tenant = tenant
	return &own
}

// Status asks a sidecar for its terminals and held commands, and for the kinds of work in a list that may be
// empty. The result has Processes only if the sidecar knows nothing of Sessions.
func (c *Client) Status(ctx context.Context, sidecar netip.AddrPort, list work.List) (trackerapi.Status, error) {
	url, query := "http://"+sidecar.String()+trackerapi.StatusPath, ""
	if list != "" {
		query = "?" + trackerapi.WorkParameter + "=" + string(list) // A checked list needs no escaping.
	}
	reply, err := call[struct {
		trackerapi.Status
		// A missing total is not zero: another program on the port must not read as idle.
		Total     *int                               `json:"total"`
		Processes jsonlimit.List[trackerapi.Process] `json:"processes"`
		Sessions  jsonlimit.List[trackerapi.Session] `json:"sessions"`
		Work      jsonlimit.List[trackerapi.Session] `json:"work"`
	}](ctx, c, http.MethodGet, url, query, nil, trackerapi.MaxReplyBytes)
	if err != nil {
		return trackerapi.Status{}, err
	}
	if reply.Total == nil || *reply.Total < 0 {
		return trackerapi.Status{}, errors.New(sidecar.String() + ` is not a tracker: its answer has no valid "total"`)
	}
	status := reply.Status
	status.Total = *reply.Total
	if reply.Sessions.Missing() {
		status.Processes, _, err = reply.Processes.First(trackerapi.MaxProcesses)
	} else {
		status.Sessions, err = firstSessions(reply.Sessions)
	}
	if err == nil {
		status.Work, err = allWork(reply.Work)
	}
	if err != nil {
		return trackerapi.Status{}, wrongFormat(url, err)
	}
	return status, nil
}

// firstSessions decodes the start of a list. Any of the rest may be in use, so a terminal in use stands for them.
func firstSessions(list jsonlimit.List[trackerapi.Session]) ([]trackerapi.Session, error) {
	sessions, more, err := list.First(maxSessions)
	if more {
		sessions = append(sessions, trackerapi.Session{Kind: trackerapi.KindTerminal})
	}
	return sessions, err
}

// allWork fails for a list that is too long, since nothing could stand for the kinds in the rest.
func allWork(list jsonlimit.List[trackerapi.Session]) ([]trackerapi.Session, error) {
	if list.Missing() {
		return nil, nil
	}
	sessions, more, err := list.First(trackerapi.MaxWork)
	if more {
		err = fmt.Errorf(`"work" lists more than %d sessions`, trackerapi.MaxWork)
	}
	return sessions, err
}

// Busy asks a busy probe.
func (c *Client) Busy(ctx context.Context, url string) (busy bool, reason string, err error) {
	reply, err := call[struct {
		Busy   *bool  `json:"busy"`
		Reason string `json:"reason"`
	}](ctx, c, http.MethodGet, url, "", nil, maxSmallReply)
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
	url := "https://" + node.String() + warning.Path()
	if sidecar.IsValid() {
		url = "http://" + sidecar.String() + warning.Path()
	}
	body, err := json.Marshal(warning)
	if err != nil {
		return trackerapi.WarnResult{}, err
	}
	reply, err := call[struct {
		trackerapi.WarnResult
		Failures jsonlimit.List[trackerapi.WarnFailure] `json:"failures"`
	}](ctx, c, http.MethodPost, url, "", body, maxSmallReply)
	if err != nil {
		return trackerapi.WarnResult{}, err
	}
	result := reply.WarnResult
	if result.Failures, _, err = reply.Failures.First(maxFailures); err != nil {
		return trackerapi.WarnResult{}, wrongFormat(url, err)
	}
	return result, nil
}

// call decodes a whole reply. Each list in T must be a jsonlimit.List.
func call[T any](ctx context.Context, c *Client, method, url, query string, body []byte, limit int) (T, error) {
	var reply T
	content, err := c.send(ctx, method, url, query, body)
	if err != nil {
		return reply, err
	}
	defer func() { _ = content.Close() }()
	data, err := c.read(ctx, url, content, limit)
	if err != nil {
		return reply, err
	}
	if len(data) > unpacedBytes && !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte("?")) // The decoder would make three bytes of each.
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return reply, wrongFormat(url, err)
	}
	return reply, nil
}

// read returns the content of a reply, at the tenant's pace.
func (c *Client) read(ctx context.Context, url string, content io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(c.pacer.reader(ctx, c.tenant, content), int64(limit)+1))
	if err != nil {
		return nil, noAnswer(ctx, url, err)
	}
	if len(data) > limit {
		return nil, tooLarge(url, limit)
	}
	return data, nil
}

// send returns the content of a 200. It leaves the query out of its errors, which end up in a pod's condition.
func (c *Client) send(ctx context.Context, method, url, query string, body []byte) (io.ReadCloser, error) {
	var content io.Reader
	if body != nil {
		content = bytes.NewReader(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, url+query, content)
	if err != nil {
		return nil, err
	}
	request.Header.Set(trackerapi.ReadsBlindHeader, "1")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, noAnswer(ctx, url, err)
	}
	if response.StatusCode != http.StatusOK {
		defer func() { _ = response.Body.Close() }()
		return nil, newStatusError(url, response)
	}
	return response.Body, nil
}
