package fakeprovider

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

// Create implements providerapi.Provider. It accepts any Config.
func (p *Provider) Create(ctx context.Context, cluster string, request providerapi.CreateRequest) (providerapi.Instance, error) {
	return hooked(ctx, p, Call{Op: Create, Cluster: cluster, Machine: request.Machine}, func() (providerapi.Instance, error) {
		r := p.records[request.Machine.UID][cluster]
		if r == nil {
			r = p.add(cluster, providerapi.Instance{Machine: request.Machine})
			r.request = request
			p.launches[request.Machine.UID]++
		}
		return r.instance, nil
	})
}

// Get implements providerapi.Provider.
func (p *Provider) Get(ctx context.Context, cluster, uid string) (providerapi.Instance, error) {
	return p.onInstance(ctx, Get, cluster, uid, func(*providerapi.Instance) {})
}

// Delete implements providerapi.Provider.
func (p *Provider) Delete(ctx context.Context, cluster, uid string) (providerapi.Instance, error) {
	return p.onInstance(ctx, Delete, cluster, uid, func(instance *providerapi.Instance) {
		if p.linger && instance.State != providerapi.StateTerminated {
			instance.State = providerapi.StateTerminating
		} else {
			instance.State = providerapi.StateTerminated
		}
	})
}

// List implements providerapi.Provider. Pages are in order of UID, and include Terminated instances.
func (p *Provider) List(ctx context.Context, cluster, pageToken string) (providerapi.Page, error) {
	return hooked(ctx, p, Call{Op: List, Cluster: cluster, PageToken: pageToken}, func() (providerapi.Page, error) {
		var uids []string
		for uid, clusters := range p.records {
			if clusters[cluster] != nil && uid > pageToken {
				uids = append(uids, uid)
			}
		}
		slices.Sort(uids)
		var page providerapi.Page
		if len(uids) > p.pageSize {
			uids = uids[:p.pageSize]
			page.NextPageToken = uids[p.pageSize-1]
		}
		for _, uid := range uids {
			page.Instances = append(page.Instances, p.records[uid][cluster].instance)
		}
		return page, nil
	})
}

func (p *Provider) onInstance(ctx context.Context, op Op, cluster, uid string, change func(*providerapi.Instance)) (providerapi.Instance, error) {
	return hooked(ctx, p, Call{Op: op, Cluster: cluster, Machine: providerapi.Machine{UID: uid}}, func() (providerapi.Instance, error) {
		r := p.records[uid][cluster]
		if r == nil {
			return providerapi.Instance{}, providerapi.Errorf(providerapi.CodeNotFound, "the Machine has no instance")
		}
		change(&r.instance)
		return r.instance, nil
	})
}

func (p *Provider) add(cluster string, instance providerapi.Instance) *record {
	uid := instance.Machine.UID
	p.serial++
	instance.ID = cmp.Or(instance.ID, "fake-"+strconv.Itoa(p.serial))
	instance.State = cmp.Or(instance.State, providerapi.StateRunning)
	instance.ProviderID = cmp.Or(instance.ProviderID, ProviderID(uid))
	if p.records[uid] == nil {
		p.records[uid] = map[string]*record{}
	}
	p.records[uid][cluster] = &record{instance: instance}
	return p.records[uid][cluster]
}

// hooked runs effect under the lock, between the two calls of the hook.
func hooked[T providerapi.Instance | providerapi.Page](ctx context.Context, p *Provider, call Call, effect func() (T, error)) (T, error) {
	var none T
	if err := p.runHook(ctx, call); err != nil {
		return none, err
	}
	p.mu.Lock()
	result, err := effect()
	p.mu.Unlock()
	call.After = true
	if err := p.runHook(ctx, call); err != nil {
		return none, err
	}
	return result, err
}

func (p *Provider) runHook(ctx context.Context, call Call) error {
	p.mu.Lock()
	hook := p.hook
	if !call.After {
		p.calls[call.Op]++
	}
	p.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(ctx, call)
}
