package lifecycle

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/machine/providerpool"
)

// crews gives each Provider a queue and workers of its own, which alone may call it. However many
// providers hang, they then hold no worker that another's Machine could have had. Only a Provider that
// exists gets a crew, so a tenant cannot start one by naming it.
type crews struct {
	cache   client.Reader
	log     logr.Logger
	workers int
	work    func(crew string) reconcile.Func

	// starts carries each new crew to Start, which has the context that it runs in.
	starts chan crew
	mu     sync.Mutex
	of     map[string]crew
}

type crew struct {
	workers   controller.Controller
	queue     requeue.Queue
	dismissed chan struct{}
}

func (c crew) run(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		select {
		case <-c.dismissed:
		case <-ctx.Done():
		}
	}()
	_ = c.workers.Start(ctx) // Only a source can fail to start, and it has none.
}

// Start implements manager.Runnable. It returns once every crew has stopped.
func (c *crews) Start(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case hired := <-c.starts:
			running.Go(func() { hired.run(ctx) })
		case <-ctx.Done():
			return nil
		}
	}
}

// give queues a Machine for a Provider's crew, and returns the result for the pass that hands it over.
func (c *crews) give(ctx context.Context, provider string, req reconcile.Request) (reconcile.Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, hired := c.of[provider]; !hired {
		found, err := providerpool.Find(ctx, c.cache, provider)
		if err == nil && found == nil {
			return reconcile.Result{RequeueAfter: passRetry}, nil // It has just gone, so the next pass needs no crew.
		} else if err == nil {
			err = c.hire(ctx, provider)
		}
		if err != nil {
			return reconcile.Result{}, err
		}
	}
	c.of[provider].queue.Add(req)
	return reconcile.Result{}, nil
}

func (c *crews) hire(ctx context.Context, provider string) error {
	name, options := "machine/"+provider, requeue.Options(c.workers)
	// The queue is made here, so that it takes requests before the controller has started.
	queue := priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = options.RateLimiter })
	options.NewQueue = func(string, workqueue.TypedRateLimiter[reconcile.Request]) requeue.Queue { return queue }
	// A Provider that is made again has the same name.
	options.Reconciler, options.Logger, options.SkipNameValidation = c.work(provider), c.log, new(true)
	workers, err := controller.NewUnmanaged(name, options)
	if err != nil {
		queue.ShutDown()
		return err
	}
	hired := crew{workers, queue, make(chan struct{})}
	select {
	case c.starts <- hired:
		c.of[provider] = hired
		return nil
	case <-ctx.Done():
		queue.ShutDown()
		return ctx.Err()
	}
}

// dismissIfGone stops the crew of a Provider that is gone. What it had queued is lost, so the caller
// must wake the Provider's Machines afterwards.
func (c *crews) dismissIfGone(ctx context.Context, provider string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if crew, hired := c.of[provider]; hired {
		if found, err := providerpool.Find(ctx, c.cache, provider); err == nil && found == nil {
			close(crew.dismissed)
			delete(c.of, provider)
		}
	}
}
