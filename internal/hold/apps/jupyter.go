package apps

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
	"github.com/holdfast-operator/holdfast/watchers"
)

// jupyter asks a Jupyter Server, on which JupyterLab and Notebook 7 run. url is its base, and may have a query
// with a token.
type jupyter struct {
	client *trackerclient.Client
	url    string
}

// jupyterItem is a kernel or a terminal.
type jupyterItem struct {
	State        string    `json:"execution_state"`
	LastActivity time.Time `json:"last_activity"`
}

type jupyterStatus struct {
	Started      time.Time `json:"started"`
	LastActivity time.Time `json:"last_activity"`
}

func (j jupyter) Busy(ctx context.Context) (*watchers.Session, error) {
	session, err := j.ask(ctx)
	switch code := statusOf(err); {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return nil, fmt.Errorf("busy probe: %w; if Jupyter needs a token, give it as in jupyter?token=TOKEN", err)
	case code == http.StatusNotFound || code == http.StatusFound:
		return nil, fmt.Errorf("busy probe: %w; if Jupyter has a base_url, give it as in jupyter:8888/BASE", err)
	case err != nil:
		return nil, fmt.Errorf("busy probe: %w", err)
	}
	return session, nil
}

func (j jupyter) ask(ctx context.Context) (*watchers.Session, error) {
	// Only this list shows a cell that runs without output.
	kernels, err := get[[]jupyterItem](ctx, j.client, j.request("kernels"))
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(kernels, func(k jupyterItem) bool { return k.State == "busy" }) {
		return &watchers.Session{Kind: watchers.SessionBusy, Reason: "a Jupyter kernel is running"}, nil
	}
	terminals, err := get[[]jupyterItem](ctx, j.client, j.request("terminals"))
	if err != nil && statusOf(err) != http.StatusNotFound { // Terminals are an extension, which may be off.
		return nil, err
	}
	status, err := get[jupyterStatus](ctx, j.client, j.request("status"))
	if err != nil {
		return nil, err
	}
	var last time.Time
	// A server that nobody has used gives the moment at which it started.
	if status.LastActivity.Sub(status.Started) > time.Second {
		last = status.LastActivity
	}
	for _, item := range slices.Concat(kernels, terminals) {
		if item.LastActivity.After(last) {
			last = item.LastActivity
		}
	}
	return recently("Jupyter was used recently", last), nil
}

// request asks not to be counted as activity, which would also keep Jupyter's own idle shutdown from working.
func (j jupyter) request(resource string) trackerclient.AppRequest {
	base, query, _ := strings.Cut(j.url, "?")
	request := trackerclient.AppRequest{URL: strings.TrimSuffix(base, "/") + "/api/" + resource + "?no_track_activity=1"}
	if values, _ := url.ParseQuery(query); values.Has("token") {
		request.Authorization = "token " + values.Get("token")
	}
	return request
}

// statusOf returns the HTTP status behind err, or zero.
func statusOf(err error) int {
	if status, ok := errors.AsType[*trackerclient.StatusError](err); ok {
		return status.Code
	}
	return 0
}
