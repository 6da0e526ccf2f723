package podcache

import (
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

const (
	// A backlog adds to its queue while that is shorter than queueDepth, and looks again after refillEvery.
	queueDepth  = 500
	refillEvery = 10 * time.Millisecond
)

// Backlog feeds pods that are in no hurry to one queue, a few at a time and behind all else. A queue takes 40 times
// the memory for each pod, and keeps a third of it for good. The zero value is ready to use.
type Backlog struct {
	mu      sync.Mutex
	records []*Record
	feeding bool
}

// Add returns at once. The pods are dropped if the queue shuts down first.
func (b *Backlog) Add(queue requeue.Queue, records ...*Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.records = append(b.records, records...); !b.feeding && len(b.records) > 0 {
		b.feeding = true
		go b.feed(queue)
	}
}

func (b *Backlog) feed(queue requeue.Queue) {
	for !queue.ShuttingDown() {
		next, more := b.take(max(0, queueDepth-queue.Len()))
		for _, record := range next {
			if ranked, ok := queue.(priorityqueue.PriorityQueue[reconcile.Request]); ok {
				ranked.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, record.Key())
			} else {
				queue.Add(record.Key())
			}
		}
		if !more {
			return
		}
		time.Sleep(refillEvery)
	}
}

func (b *Backlog) take(limit int) (next []*Record, more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.records) <= limit {
		next, b.records, b.feeding = b.records, nil, false
		return next, false
	}
	next, b.records = b.records[:limit], b.records[limit:]
	return next, true
}
