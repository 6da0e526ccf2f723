package watchers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/plaintext"
	"github.com/holdfast-operator/holdfast/internal/trackerapi"
)

const (
	// maxSessions and maxText bound what one pod can make us remember.
	maxSessions = 16
	maxText     = 64
)

// newTrackerClient returns a client for servers that tenants control. It follows no redirect, uses no
// proxy and inflates nothing, so a reply can neither aim it elsewhere nor grow past its cap.
func newTrackerClient() *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DisableCompression:     true,
			MaxResponseHeaderBytes: 8 << 10,
			// One small connection per pod is kept, since a new one for each poll would fill the
			// node's connection-tracking table.
			MaxIdleConnsPerHost: 1,
			IdleConnTimeout:     time.Minute,
			ReadBufferSize:      1 << 10,
			WriteBufferSize:     512,
		},
	}
}

func getJSON[T any](ctx context.Context, client *http.Client, url string) (T, error) {
	var reply T
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return reply, err
	}
	response, err := client.Do(request)
	if err != nil {
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("%s answered HTTP %d", url, response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, trackerapi.MaxReplyBytes+1))
	if err != nil {
		return reply, fmt.Errorf("read %s: %w", url, err)
	}
	if len(body) > trackerapi.MaxReplyBytes {
		return reply, fmt.Errorf("%s answered more than %d bytes", url, trackerapi.MaxReplyBytes)
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return reply, fmt.Errorf("%s did not answer the JSON we expect: %w", url, err)
	}
	return reply, nil
}

// sidecarReply tells a missing total from zero: another program on the port must not read as idle.
type sidecarReply struct {
	trackerapi.Status
	Total *int `json:"total"`
}

func askSidecar(ctx context.Context, client *http.Client, address netip.AddrPort) ([]Session, error) {
	reply, err := getJSON[sidecarReply](ctx, client, "http://"+address.String()+trackerapi.StatusPath)
	if err != nil {
		return nil, err
	}
	if reply.Total == nil || *reply.Total < 0 {
		return nil, errors.New(address.String() + ` is not a tracker: its answer has no valid "total"`)
	}
	var sessions []Session
	for _, process := range reply.Processes {
		session := Session{
			User:     plaintext.Line(process.User, maxText),
			Command:  plaintext.Line(process.Command, maxText),
			Terminal: plaintext.Line(process.Terminal, maxText),
		}
		// A terminal's later processes come and go with every command typed, which is not news.
		known := slices.ContainsFunc(sessions, func(s Session) bool {
			return s.Terminal == session.Terminal && (s.Terminal != "" || s.User == session.User)
		})
		if !known && len(sessions) < maxSessions {
			sessions = append(sessions, session)
		}
	}
	if len(sessions) == 0 && *reply.Total > 0 {
		sessions = []Session{{}}
	}
	return sessions, nil
}
