package main

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/docs/example/internal/api"
	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
	"github.com/holdfast-operator/holdfast/watchers"
)

// serve adds two things that the operator could do without: a webhook, for a cloud that has no stream, and a list
// of what the poller has seen.
func serve(mgr manager.Manager, databases *poller, address, secretFile string) error {
	webhook, err := databases.Webhook(watchers.WebhookConfig[*api.Database]{
		HMAC:   true,
		Secret: func(context.Context) ([]byte, error) { return os.ReadFile(secretFile) },
		Targets: func(_ *http.Request, body []byte) ([]*api.Database, error) {
			var event cloud.Database
			err := json.Unmarshal(body, &event)
			return databases.Dependents(event.ID), err
		},
	})
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("/webhook", webhook)
	routes.Handle("/debug/watchers", watchers.DebugHandler(databases))
	return mgr.Add(&manager.Server{Name: "example", Server: &http.Server{Addr: address, Handler: routes, ReadHeaderTimeout: 10 * time.Second}})
}
