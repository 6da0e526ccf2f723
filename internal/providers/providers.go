// Package providers connects the operator to each Provider, and keeps one of them from using up the
// workers of all.
package providers

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/identity"
	"github.com/holdfast-operator/holdfast/internal/providerapi"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// Finalizer keeps a Provider while it is required. Nothing is launched before it is there.
const Finalizer = "holdfast.dev/required"

// tokenLife is how long a token is used before its Secret is read again.
const tokenLife = time.Minute

// ErrBusy means that the provider has as many workers as it may.
var ErrBusy = errors.New("the provider is busy")

// Pool is safe for concurrent use.
type Pool struct {
	identity *identity.Identity
	settings *settings.Store
	// slots is how many workers one provider may occupy.
	slots int

	mu    sync.Mutex
	links map[string]*link
}

// link is the state of one Provider.
type link struct {
	busy    chan struct{}
	limiter *rate.Limiter

	mu         sync.Mutex
	uid        types.UID
	generation int64
	token      string
	readAt     time.Time
	client     *providerapi.Client
}

// NewPool makes no request.
func NewPool(id *identity.Identity, store *settings.Store) *Pool {
	return &Pool{identity: id, settings: store, slots: max(1, store.Get().Machines.Workers/2), links: map[string]*link{}}
}

// Conn makes calls about this cluster's instances to one provider.
type Conn struct {
	name, cluster string
	link          *link
	client        *providerapi.Client
	timeout       time.Duration
	release       func()
}

// Reserve returns a connection that takes one of the provider's slots until it is closed, or ErrBusy.
// It never waits for a slot: the worker has other providers' Machines to see to.
func (p *Pool) Reserve(ctx context.Context, provider *v1alpha1.Provider) (*Conn, error) {
	l := p.link(provider.Name)
	select {
	case l.busy <- struct{}{}:
	default:
		return nil, ErrBusy
	}
	conn, err := p.Open(ctx, provider)
	if err != nil {
		<-l.busy
		return nil, err
	}
	conn.release = func() { <-l.busy }
	return conn, nil
}

// Busy reports whether Reserve would return ErrBusy just now.
func (p *Pool) Busy(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.links[name]
	return l != nil && len(l.busy) == cap(l.busy)
}

// Open returns a connection that takes no slot.
func (p *Pool) Open(ctx context.Context, provider *v1alpha1.Provider) (*Conn, error) {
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
	return &Conn{name: provider.Name, cluster: cluster, link: l, client: c, timeout: current.ProviderTimeout, release: func() {}}, nil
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
		p.links[name] = &link{busy: make(chan struct{}, p.slots), limiter: rate.NewLimiter(rate.Limit(limit), limit)}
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
	secret, err := id.Secret(ctx, provider.Spec.TokenSecretRef)
	if err != nil {
		return nil, err
	}
	token := strings.TrimSpace(string(secret))
	if !same || token != l.token {
		ca := []byte(provider.Spec.CABundle)
		if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(provider.Spec.CABundle)); err == nil {
			ca = decoded
		}
		fresh, err := providerapi.NewClient(provider.Spec.URL, token, ca)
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
