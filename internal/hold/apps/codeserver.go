package apps

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
	"github.com/holdfast-operator/holdfast/watchers"
)

// codeServer asks code-server's /healthz, which needs no password and does not count as use. url is its base.
type codeServer struct {
	client *trackerclient.Client
	url    string
}

// codeServerHealth is "alive" for a minute after each heartbeat. Those come while a browser is connected.
type codeServerHealth struct {
	Status string `json:"status"`
	// LastHeartbeat is in Unix milliseconds, and zero before the first.
	LastHeartbeat int64 `json:"lastHeartbeat"`
}

func (c codeServer) Busy(ctx context.Context) (*watchers.Session, error) {
	base, _, _ := strings.Cut(c.url, "?")
	url := strings.TrimSuffix(base, "/") + "/healthz"
	health, err := get[codeServerHealth](ctx, c.client, trackerclient.AppRequest{URL: url})
	switch {
	case err != nil:
	case health.Status == "alive":
		return &watchers.Session{Kind: watchers.SessionBusy, Reason: "code-server is in use"}, nil
	case health.Status != "expired":
		err = trackerclient.AppReply{URL: url}.WrongFormat(errors.New(`its "status" is neither alive nor expired`))
	case health.LastHeartbeat <= 0:
		return nil, nil
	default:
		return recently("code-server was used recently", time.UnixMilli(health.LastHeartbeat)), nil
	}
	return nil, fmt.Errorf("busy probe: %w", err)
}
