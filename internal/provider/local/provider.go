// Package local is a provider whose instances are holdfast-agent processes on this Linux host.
//
// All that it knows is in each instance's folder, written in an order that is safe to interrupt: first
// the record, which makes the instance exist, and then the claim, which the new process makes itself
// and only one can make. So no process runs without a record, and no record gets a second process.
package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

const (
	pageSize      = 500
	sweepInterval = time.Second
)

// Options configure a Provider. Paths must be absolute.
type Options struct {
	// Dir holds the instances. One Provider at a time may use it.
	Dir string
	// Agent is the program that every instance runs, and AgentConfig its --config, if any.
	Agent, AgentConfig string
	// MaxInstances bounds the instances that are not terminated, over all clusters.
	MaxInstances int
}

type key struct{ cluster, uid string }

// Provider implements providerapi.Provider. The program that uses it must call LaunchIfAsked.
type Provider struct {
	options Options
	log     *slog.Logger
	lock    *os.File // held until the process ends

	mu        sync.Mutex // never held while waiting for an instance's mu
	instances map[key]*instance
}

// Open adopts the instances in the folder and looks after them until ctx ends. They outlive it.
func Open(ctx context.Context, options Options, log *slog.Logger) (*Provider, error) {
	lock, err := lockDir(options.Dir)
	if err != nil {
		return nil, err
	}
	p := &Provider{options: options, log: log, lock: lock, instances: map[key]*instance{}}
	if err := p.load(); err != nil {
		_ = lock.Close()
		return nil, err
	}
	p.sweep()
	go func() {
		for tick := time.Tick(sweepInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				p.sweep()
			}
		}
	}()
	return p, nil
}

// Create implements providerapi.Provider.
func (p *Provider) Create(_ context.Context, cluster string, request providerapi.CreateRequest) (providerapi.Instance, error) {
	k := key{cluster, request.Machine.UID}
	p.mu.Lock()
	if existing := p.instances[k]; existing != nil {
		p.mu.Unlock()
		return existing.observe()
	}
	if err := p.admit(request.Config); err != nil {
		p.mu.Unlock()
		return providerapi.Instance{}, err
	}
	i := p.newInstance(k, record{ID: strings.ToLower(rand.Text()[:16]), Machine: request.Machine})
	i.mu.Lock()
	defer i.mu.Unlock()
	p.instances[k] = i
	p.mu.Unlock()

	if err := i.prepare(request.Credential); err != nil {
		i.prepareErr = fmt.Errorf("prepare the instance's folder: %w", err)
		p.forget(k)
		return providerapi.Instance{}, i.prepareErr
	}
	return i.advance()
}

func (p *Provider) admit(config json.RawMessage) error {
	var fields map[string]json.RawMessage
	if len(config) > 0 && (json.Unmarshal(config, &fields) != nil || len(fields) > 0) {
		return providerapi.Errorf(providerapi.CodeInvalid, "the local provider takes no providerConfig: remove it")
	}
	live := 0
	for _, i := range p.instances {
		if !i.ended.Load() {
			live++
		}
	}
	if live >= p.options.MaxInstances {
		return providerapi.Errorf(providerapi.CodeNoCapacity, "the provider's limit of %d instances (--max-instances) is reached", p.options.MaxInstances)
	}
	return nil
}

// Get implements providerapi.Provider.
func (p *Provider) Get(_ context.Context, cluster, uid string) (providerapi.Instance, error) {
	i, err := p.find(key{cluster, uid})
	if err != nil {
		return providerapi.Instance{}, err
	}
	return i.observe()
}

// Delete implements providerapi.Provider.
func (p *Provider) Delete(_ context.Context, cluster, uid string) (providerapi.Instance, error) {
	i, err := p.find(key{cluster, uid})
	if err != nil {
		return providerapi.Instance{}, err
	}
	return i.delete()
}

// List implements providerapi.Provider. A page's token is the last UID on it.
func (p *Provider) List(_ context.Context, cluster, pageToken string) (providerapi.Page, error) {
	all := p.snapshot()
	maps.DeleteFunc(all, func(k key, _ *instance) bool { return k.cluster != cluster || k.uid <= pageToken })
	keys := slices.SortedFunc(maps.Keys(all), func(a, b key) int { return cmp.Compare(a.uid, b.uid) })
	var page providerapi.Page
	if len(keys) > pageSize {
		keys = keys[:pageSize]
		page.NextPageToken = keys[pageSize-1].uid
	}
	for _, k := range keys {
		instance, err := all[k].observe()
		if err != nil {
			return providerapi.Page{}, err
		}
		page.Instances = append(page.Instances, instance)
	}
	return page, nil
}

// sweep advances every instance, so that stopping and expiry do not depend on calls from the operator.
func (p *Provider) sweep() {
	for k, i := range p.snapshot() {
		if i.maintain() {
			p.forget(k)
		}
	}
}

func (p *Provider) newInstance(k key, r record) *instance {
	i := &instance{
		options: p.options, record: r, dir: filepath.Join(p.options.Dir, k.cluster, k.uid),
		log: p.log.With("instance", r.ID, "machine", r.Machine.Namespace+"/"+r.Machine.Name),
	}
	i.ended.Store(!r.TerminatedAt.IsZero())
	return i
}

func (p *Provider) find(k key) (*instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := p.instances[k]; i != nil {
		return i, nil
	}
	return nil, providerapi.Errorf(providerapi.CodeNotFound, "the Machine has no instance")
}

func (p *Provider) snapshot() map[key]*instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.instances)
}

func (p *Provider) forget(k key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.instances, k)
}
