package signal

import (
	"context"
	"errors"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/watchers"
)

// wakesPerSecond is for each Signal on each replica.
const wakesPerSecond = 20

var errNoWake = errors.New("no Signal of that name has spec.wake")

// wakes turns a POST to any replica into a poll on the leader.
type wakes struct {
	*Signals
	client client.Client

	mu sync.Mutex
	// handlers has one for each Signal that was posted to, so that each has a rate limit of its own.
	handlers map[string]http.Handler
}

// ServeWakes returns the handler of POST /signals/NAME. c must read Signals from a cache, so that strangers cost
// the API server nothing. Call it before the manager starts.
func (s *Signals) ServeWakes(c client.Client) http.Handler {
	s.servesWakes = true
	mux := http.NewServeMux()
	mux.Handle("POST /signals/{name}", &wakes{Signals: s, client: c, handlers: map[string]http.Handler{}})
	return mux
}

func (k *wakes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch handler, err := k.handlerFor(r.Context(), r.PathValue("name")); {
	case errors.Is(err, errNoWake):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, "this replica cannot read Signals yet", http.StatusServiceUnavailable)
	default:
		// The body says nothing that we would believe, so it is not even read, and may be of any size.
		bodiless := r.Clone(r.Context())
		bodiless.Body, bodiless.ContentLength = http.NoBody, 0
		handler.ServeHTTP(w, bodiless)
	}
}

func (k *wakes) wakeable(ctx context.Context, name string) (*v1alpha1.Signal, error) {
	s := &v1alpha1.Signal{}
	err := k.client.Get(ctx, client.ObjectKey{Name: name}, s)
	if apierrors.IsNotFound(err) || (err == nil && (s.Spec.Wake == nil || !k.settings.Get().Features.Signals)) {
		return nil, errNoWake
	}
	return s, err
}

func (k *wakes) handlerFor(ctx context.Context, name string) (_ http.Handler, err error) {
	_, err = k.wakeable(ctx, name)
	k.mu.Lock()
	defer k.mu.Unlock()
	if err != nil {
		delete(k.handlers, name)
	} else if k.handlers[name] == nil {
		k.handlers[name], err = k.Watcher.Webhook(k.config(name))
	}
	return k.handlers[name], err
}

func (k *wakes) config(name string) watchers.WebhookConfig[*run] {
	return watchers.WebhookConfig[*run]{
		Rate: wakesPerSecond,
		Secret: func(ctx context.Context) ([]byte, error) {
			s, err := k.wakeable(ctx, name)
			if err != nil {
				return nil, err
			}
			token, err := k.secrets.Token(ctx, s.Spec.Wake.TokenSecretRef)
			return []byte(token), err
		},
		Targets: func(*http.Request, []byte) ([]*run, error) {
			if r := k.runs.Get(name); r != nil {
				return []*run{r}, nil
			}
			return nil, nil // A run polls as it starts.
		},
		Standby: func(r *http.Request) error {
			s := &v1alpha1.Signal{}
			s.Name = name
			return k.client.Patch(r.Context(), s, signal.PollRequest(k.clock.Now()))
		},
	}
}
