// Package providerpool connects the operator to each Provider, at a limited rate.
package providerpool

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// Finalizer keeps a Provider while it is required. Nothing is launched before it is there.
const Finalizer = "holdfast.dev/required"

// tokenLife is how long a token is used before its Secret is read again.
const tokenLife = time.Minute

// Pool is safe for concurrent use.
type Pool struct {
	identity *identity.Identity
	settings *settings.Store

	mu        sync.Mutex
	endpoints map[string]*endpoint
}

// Version identifies a Provider's spec. A Provider that is made again has the same name and generation.
type Version struct {
	uid        types.UID
	generation int64
}

// VersionOf returns a value that changes whenever provider is edited or replaced.
func VersionOf(provider *v1alpha1.Provider) Version {
	return Version{provider.UID, provider.Generation}
}

// endpoint is the state of one Provider.
type endpoint struct {
	limiter *rate.Limiter
	// session is nil until the first connection.
	session atomic.Pointer[session]
}

// session is a client, and what it was made from.
type session struct {
	client  *providerapi.Client
	version Version
	token   []byte
	readAt  time.Time
	// refused is set once the provider has refused the token, which may have been rotated since.
	refused atomic.Bool
}

// NewPool makes no request.
func NewPool(id *identity.Identity, store *settings.Store) *Pool {
	return &Pool{identity: id, settings: store, endpoints: map[string]*endpoint{}}
}

// Open returns a connection, which needs no closing. It reads the token's Secret if that is due.
func (p *Pool) Open(ctx context.Context, provider *v1alpha1.Provider) (*Conn, error) {
	if provider.Spec.Unreadable != "" {
		return nil, fmt.Errorf("cannot use Provider %s until you correct, in its spec: %s", provider.Name, provider.Spec.Unreadable)
	}
	cluster, err := p.identity.ClusterID(ctx)
	if err != nil {
		return nil, err
	}
	current := p.settings.Get().Machines
	e := p.endpoint(provider.Name)
	e.limiter.SetLimit(rate.Limit(current.ProviderRate))
	e.limiter.SetBurst(current.ProviderRate)
	s, err := e.connect(ctx, p.identity, provider)
	if err != nil {
		return nil, err
	}
	return &Conn{name: provider.Name, cluster: cluster, limiter: e.limiter, session: s, timeout: current.ProviderTimeout}, nil
}

// Forget drops a Provider that is gone.
func (p *Pool) Forget(name string) {
	p.mu.Lock()
	e := p.endpoints[name]
	delete(p.endpoints, name)
	p.mu.Unlock()
	if e != nil && e.session.Load() != nil {
		e.session.Load().client.Close()
	}
	requests.DeletePartialMatch(map[string]string{"provider": name})
}

func (p *Pool) endpoint(name string) *endpoint {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.endpoints[name] == nil {
		limit := p.settings.Get().Machines.ProviderRate
		p.endpoints[name] = &endpoint{limiter: rate.NewLimiter(rate.Limit(limit), limit)}
	}
	return p.endpoints[name]
}

// connect takes no lock, so a slow read of the Secret delays only its own caller. Callers that find the
// token due at the same moment each read it.
func (e *endpoint) connect(ctx context.Context, id *identity.Identity, provider *v1alpha1.Provider) (*session, error) {
	version := VersionOf(provider)
	if s := e.session.Load(); s != nil && s.version == version && !s.refused.Load() && time.Since(s.readAt) < tokenLife {
		return s, nil
	}
	token, err := id.Secret(ctx, provider.Spec.TokenSecretRef)
	if err != nil {
		return nil, err
	}
	next := &session{version: version, token: token, readAt: time.Now()}
	if s := e.session.Load(); s != nil && s.version == version && bytes.Equal(s.token, token) {
		next.client = s.client
	} else if next.client, err = providerapi.NewClient(provider.Spec.URL, string(token), []byte(provider.Spec.CABundle)); err != nil {
		// The error is not wrapped, because its code would fail a Machine for a fault in the Provider's spec.
		return nil, fmt.Errorf("cannot use Provider %s: %s", provider.Name, err.Error())
	}
	if old := e.session.Swap(next); old != nil && old.client != next.client {
		old.client.Close()
	}
	return next, nil
}

// Find returns the named Provider, or nil.
func Find(ctx context.Context, reader client.Reader, name string) (*v1alpha1.Provider, error) {
	provider := &v1alpha1.Provider{}
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, provider); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return provider, nil
}
