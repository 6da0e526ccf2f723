// Package fakeprovider is an instant machine provider that keeps its instances in memory, served by the
// real handler on loopback. Tests steer it and read what it was asked to do.
package fakeprovider

import (
	"context"
	"crypto/rand"
	"net"
	"net/http/httptest"
	"sync"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

// Op is one of the four calls.
type Op string

// The calls.
const (
	Create Op = "Create"
	Get    Op = "Get"
	List   Op = "List"
	Delete Op = "Delete"
)

// Call is what a Hook is told.
type Call struct {
	Op      Op
	Cluster string
	// Machine is empty for List, and has only its UID for Get and Delete.
	Machine   providerapi.Machine
	PageToken string
	// After is false before the call takes effect, and true once it has, or has failed.
	After bool
}

// Hook runs before and after each call, with no lock held. It may block, and ctx ends when the caller
// goes away or the provider closes. An error becomes the answer: before, the call then has no effect.
type Hook func(ctx context.Context, call Call) error

// Provider is safe for concurrent use. Its steering methods address an instance by its Machine's UID
// alone, in whichever cluster it is.
type Provider struct {
	URL, Token string

	server *httptest.Server
	cancel context.CancelFunc

	mu       sync.Mutex
	hook     Hook
	pageSize int
	linger   bool
	serial   int
	records  map[string]map[string]*record // by UID, then cluster
	launches map[string]int
	calls    map[Op]int
}

type record struct {
	instance providerapi.Instance
	request  providerapi.CreateRequest
}

// New starts a provider, which the caller must Close. A new instance is Running at once, with the
// provider ID "fake://" + its Machine's UID. A deleted one is Terminated at once, and remembered.
func New() *Provider {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Provider{
		Token: rand.Text(), cancel: cancel, pageSize: 100,
		records: map[string]map[string]*record{}, launches: map[string]int{}, calls: map[Op]int{},
	}
	p.server = httptest.NewUnstartedServer(providerapi.NewHandler(p, func() string { return p.Token }))
	p.server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	p.server.Start()
	p.URL = p.server.URL
	return p
}

// Close ends the context of every hook and waits for calls in flight.
func (p *Provider) Close() {
	p.cancel()
	p.server.Close()
}

// ProviderID is that of the instance that is launched for the Machine.
func ProviderID(uid string) string { return "fake://" + uid }

func (p *Provider) lock() (unlock func()) {
	p.mu.Lock()
	return p.mu.Unlock
}

// SetHook replaces the hook. nil removes it.
func (p *Provider) SetHook(hook Hook) {
	defer p.lock()()
	p.hook = hook
}

// SetPageSize sets how many instances a page holds. The default is 100.
func (p *Provider) SetPageSize(n int) {
	defer p.lock()()
	p.pageSize = max(n, 1)
}

// SetLinger makes a deleted instance stay Terminating until SetState or Vanish says otherwise, or until
// it is deleted again with lingering off.
func (p *Provider) SetLinger(on bool) {
	defer p.lock()()
	p.linger = on
}

// Add plants an instance without counting a launch. An empty ID, State or ProviderID is filled in.
func (p *Provider) Add(cluster string, instance providerapi.Instance) {
	defer p.lock()()
	p.add(cluster, instance)
}

// SetState reports whether the Machine has an instance, whose state it sets.
func (p *Provider) SetState(uid string, state providerapi.State) bool {
	defer p.lock()()
	for _, r := range p.records[uid] {
		r.instance.State = state
	}
	return len(p.records[uid]) > 0
}

// Vanish forgets the Machine's instance, so that it is NotFound and a Create launches another. For an
// instance that dies and is remembered, use SetState with StateTerminated.
func (p *Provider) Vanish(uid string) {
	defer p.lock()()
	delete(p.records, uid)
}

// Instance returns the Machine's instance, without a hook or a count.
func (p *Provider) Instance(uid string) (providerapi.Instance, bool) {
	r, ok := p.find(uid)
	return r.instance, ok
}

// Request returns the request that launched the Machine's instance.
func (p *Provider) Request(uid string) (providerapi.CreateRequest, bool) {
	r, _ := p.find(uid)
	return r.request, r.request.Machine.UID != ""
}

// Credential returns the one that the Machine's instance was launched with.
func (p *Provider) Credential(uid string) (agentapi.Credential, bool) {
	request, ok := p.Request(uid)
	return request.Credential, ok
}

func (p *Provider) find(uid string) (record, bool) {
	defer p.lock()()
	for _, r := range p.records[uid] {
		return *r, true
	}
	return record{}, false
}

// Live counts the instances that are not Terminated.
func (p *Provider) Live() int {
	defer p.lock()()
	live := 0
	for _, clusters := range p.records {
		for _, r := range clusters {
			if r.instance.State != providerapi.StateTerminated {
				live++
			}
		}
	}
	return live
}

// Launches counts the instances ever launched for the Machine.
func (p *Provider) Launches(uid string) int {
	defer p.lock()()
	return p.launches[uid]
}

// TotalLaunches counts the instances ever launched.
func (p *Provider) TotalLaunches() int {
	defer p.lock()()
	total := 0
	for _, n := range p.launches {
		total += n
	}
	return total
}

// Calls counts the calls of one kind, those that failed included.
func (p *Provider) Calls(op Op) int {
	defer p.lock()()
	return p.calls[op]
}
