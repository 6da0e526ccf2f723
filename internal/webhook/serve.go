package webhook

import (
	"net/http"
	"net/url"

	crwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Serve has server pass the reviews posted to path/TOKEN to handler, if accepts says that the token is
// the API server's. Anyone else gets 403 with the body unread: a review names any user that its sender
// likes, and even a refusal tells who is in a pod.
func Serve(server crwebhook.Server, path string, handler admission.Handler, accepts func(token string) bool) {
	// A recovered panic would be a refusal with status 500. A dropped connection fails open instead.
	review := &admission.Webhook{Handler: handler, RecoverPanic: new(false)}
	server.Register(path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !accepts(r.PathValue("token")) {
			http.Error(w, "the path lacks the token that holdfast keeps in its webhook configuration", http.StatusForbidden)
			return
		}
		review.ServeHTTP(w, r)
	}))
	// Register labels its metrics with the pattern. Sharing its handler keeps the label a plain path.
	counted, _ := server.WebhookMux().Handler(&http.Request{URL: &url.URL{Path: path}})
	server.WebhookMux().Handle(path+"/{token}", counted)
}
