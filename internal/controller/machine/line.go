package machine

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/scope"
)

// lineRetry makes up for a turn that went to a Machine with no more use for it.
const lineRetry = time.Second

// line has the Machines that wait for one of their provider's slots, and wakes them in turn.
type line struct {
	mu      sync.Mutex
	queue   scope.Queue
	waiting map[string][]reconcile.Request
}

// Start implements source.Source.
func (l *line) Start(_ context.Context, queue scope.Queue) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue, l.waiting = queue, map[string][]reconcile.Request{}
	return nil
}

func (l *line) join(m *v1alpha1.Machine) reconcile.Result {
	request, provider := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(m)}, m.ProviderName()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.waiting[provider], request) {
		l.waiting[provider] = append(l.waiting[provider], request)
	}
	return reconcile.Result{RequeueAfter: wait.Jitter(lineRetry, 1)}
}

// next offers a slot that has just come free. It wakes two, so that the line moves on if one has left.
func (l *line) next(provider string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiting := l.waiting[provider]
	woken := min(2, len(waiting))
	for _, request := range waiting[:woken] {
		l.queue.Add(request)
	}
	if l.waiting[provider] = waiting[woken:]; woken == len(waiting) {
		delete(l.waiting, provider)
	}
}
