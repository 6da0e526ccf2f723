package ec2

import (
	"maps"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

// consistencyWindow is how long reads are expected to lag behind a change, at worst.
const consistencyWindow = 5 * time.Minute

type key struct{ cluster, uid string }

type change struct {
	// instance has no ID while a launch is in flight or in doubt.
	instance providerapi.Instance
	at       time.Time
}

// recent is what the provider itself did within the window. An entry stays after a read has confirmed
// it, since the next read may be served by a replica that is further behind.
type recent struct {
	mu      sync.Mutex
	changes map[key]change
}

func (r *recent) lock() (unlock func()) {
	r.mu.Lock()
	maps.DeleteFunc(r.changes, func(_ key, c change) bool { return time.Since(c.at) >= consistencyWindow })
	return r.mu.Unlock
}

func (r *recent) get(k key) (change, bool) {
	defer r.lock()()
	c, ok := r.changes[k]
	return c, ok
}

func (r *recent) put(k key, c change) {
	defer r.lock()()
	r.changes[k] = c
}

// merge sets both the instances read and those remembered to whichever state is further along.
func (r *recent) merge(cluster string, read []providerapi.Instance) {
	defer r.lock()()
	for i, instance := range read {
		k := key{cluster, instance.Machine.UID}
		c, ok := r.changes[k]
		if !ok || (c.instance.ID != "" && c.instance.ID != instance.ID) {
			continue
		}
		if terminationRank[c.instance.State] > terminationRank[instance.State] {
			read[i].State = c.instance.State
		}
		r.changes[k] = change{read[i], c.at}
	}
}

// instances returns those of the cluster, by ID.
func (r *recent) instances(cluster string) map[string]providerapi.Instance {
	defer r.lock()()
	found := map[string]providerapi.Instance{}
	for k, c := range r.changes {
		if k.cluster == cluster && c.instance.ID != "" {
			found[c.instance.ID] = c.instance
		}
	}
	return found
}

// terminationRank is how far termination has got. It never goes down, so a lower rank is the staler read.
var terminationRank = map[providerapi.State]int{providerapi.StateTerminating: 1, providerapi.StateTerminated: 2}
