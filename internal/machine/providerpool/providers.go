// Package providerpool connects the operator to each Provider, at a limited rate.
package providerpool

import (
	"bytes"
	"context"
	"fmt"
	"sync"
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

	mu    sync.Mutex
	links map[string]*link
}

// link is the state of one Provider.
type link struct {
	limiter *rate.Limiter

	mu         sync.Mutex
	uid        types.UID
	generation int64
	token      []byte
	readAt     time.Time
	client     *providerapi.Client
}

// NewPool makes no request.
func NewPool(id *identity.Identity, store *settings.Store) *Pool {
	return &Pool{identity: id, settings: store, links: map[string]*link{}}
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
	l := p.link(provider.Name)
	l.limiter.SetLimit(rate.Limit(current.ProviderRate))
	l.limiter.SetBurst(current.ProviderRate)
	c, err := l.connect(ctx, p.identity, provider)
	if err != nil {
		return nil, err
	}
	return &Conn{name: provider.Name, cluster: cluster, link: l, client: c, timeout: current.ProviderTimeout}, nil
}

// Forget drops a Provider that is gone.
func (p *Pool) Forget(name string) {
	p.mu.Lock()
	l := p.links[name]
	delete(p.links, name)
	p.mu.Unlock()
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.client != nil {
			l.client.Close()
		}
	}
	requests.DeletePartialMatch(map[string]string{"provider": name})
}

func (p *Pool) link(name string) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[name] == nil {
		limit := p.settings.Get().Machines.ProviderRate
		p.links[name] = &link{limiter: rate.NewLimiter(rate.Limit(limit), limit)}
	}
	return p.links[name]
}

func (l *link) connect(ctx context.Context, id *identity.Identity, provider *v1alpha1.Provider) (*providerapi.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	same := l.client != nil && l.uid == provider.UID && l.generation == provider.Generation
	if same && time.Since(l.readAt) < tokenLife {
		return l.client, nil
	}
	token, err := id.Secret(ctx, provider.Spec.TokenSecretRef)
	if err != nil {
		return nil, err
	}
	if !same || !bytes.Equal(token, l.token) {
		fresh, err := providerapi.NewClient(provider.Spec.URL, string(token), []byte(provider.Spec.CABundle))
		if err != nil {
			// Not wrapped: a fault of the Provider's must not read as its verdict on a Machine.
			return nil, fmt.Errorf("cannot use Provider %s: %s", provider.Name, err.Error())
		}
		if l.client != nil {
			l.client.Close()
		}
		l.client = fresh
	}
	l.uid, l.generation, l.token, l.readAt = provider.UID, provider.Generation, token, time.Now()
	return l.client, nil
}

// Find returns the named Provider, or nil.
func Find(ctx context.Context, reader client.Reader, name string) (*v1alpha1.Provider, error) {
	provider := &v1alpha1.Provider{}
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, provider); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return provider, nil
}
