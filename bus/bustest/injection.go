package bustest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/client-go/util/workqueue"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/bus/internal/trace"
)

// injection follows one event to the observed reconciler. It is guarded by Observed.mu.
type injection[R comparable] struct {
	observed *Observed[R]
	changed  chan struct{}

	own      *route[R]   // through the sources of the observed controller, if they are known and it has any
	possible []*route[R] // through subscribers that may or may not lead to it
	ruledOut []string    // why each other subscriber does not
}

// publish publishes value, and notes the routes that it may take.
func publish[K comparable, T any, R comparable](topic *bus.Topic[K, T], observed *Observed[R], value T) *injection[R] {
	in := &injection[R]{observed: observed, changed: make(chan struct{}, 1)}
	key, keyIsRequest := any(topic.Key(value)).(R)

	// Under the lock, so that no reconcile can begin between the publication and the wait for it.
	observed.mu.Lock()
	defer observed.mu.Unlock()
	subscribers, plain := 0, false
	trace.Publish(topic, value, func(d trace.Delivery) {
		subscribers++
		switch handler, ok := d.Source.(*trace.Handler[T, R]); {
		case ok:
			if r := in.routeFor(d); r != nil {
				handler.Intercept(d.Number, in.follow(r))
			}
		case d.Source != nil:
			in.ruleOut(d, fmt.Sprintf("does not enqueue requests of type %v", reflect.TypeFor[R]()))
		case keyIsRequest:
			plain = true
		default:
			in.ruleOut(d, "is a plain subscription, whose requests cannot be seen: use bus.MappedSource")
		}
	})
	byHand := subscribers == 0 && len(observed.controllers) == 0 && runningManagers.Load() == 0
	if plain || byHand && keyIsRequest {
		r := &route[R]{}
		in.expect(r, key)
		in.possible = append(in.possible, r)
	}
	return in
}

// routeFor returns the route that a delivery to a source is part of, or nil if it leads to another reconciler.
func (in *injection[R]) routeFor(d trace.Delivery) *route[R] {
	controllers, ctx := in.observed.controllers, d.Source.Context()
	var owner *controller
	if ctx != nil {
		owner = controllerOf(ctx)
	}
	allSynced := !slices.ContainsFunc(controllers, func(c *controller) bool { return !isClosed(c.synced) })

	var r *route[R]
	switch {
	case slices.Contains(controllers, owner):
		if in.own == nil {
			in.own = &route[R]{}
		}
		r = in.own
	case ctx == nil && len(controllers) > 0 && allSynced:
		in.ruleOut(d, "was not given to the observed controller")
		return nil
	case owner != nil && (len(controllers) > 0 || owner.observed):
		in.ruleOut(d, "belongs to a controller with another reconciler")
		return nil
	default:
		r = &route[R]{idle: ctx == nil}
		in.possible = append(in.possible, r)
	}
	r.sources = append(r.sources, d.Subscriber)
	r.handling++
	return r
}

func (in *injection[R]) ruleOut(d trace.Delivery, reason string) {
	in.ruledOut = append(in.ruledOut, fmt.Sprintf("subscriber %q %s", d.Subscriber, reason))
}

// follow returns an interceptor that adds to r what a handler enqueues before it returns.
func (in *injection[R]) follow(r *route[R]) trace.Interceptor[R] {
	return func(queue workqueue.TypedRateLimitingInterface[R], handle func(workqueue.TypedRateLimitingInterface[R])) {
		returned := false // A handler may keep the queue and use it later.
		handle(recording(queue, func(request R) {
			in.observed.mu.Lock()
			defer in.observed.mu.Unlock()
			if !returned {
				in.expect(r, request)
			}
		}))
		in.observed.mu.Lock()
		defer in.observed.mu.Unlock()
		returned = true
		r.handling--
		in.notify()
	}
}

// expect makes r wait for the next reconcile of request to begin.
func (in *injection[R]) expect(r *route[R], request R) {
	if r.has(request) {
		return
	}
	w := &waiter[R]{request: request, notify: in.notify}
	r.waiters = append(r.waiters, w)
	in.observed.waiting[request] = append(in.observed.waiting[request], w)
}

func (in *injection[R]) notify() {
	select {
	case in.changed <- struct{}{}:
	default:
	}
}

// progress is how far an injection has come.
type progress[R comparable] struct {
	complete    *route[R] // the complete route with the most requests, or nil
	doubtful    bool      // Another route may turn out to have those requests and more.
	reconciling bool      // Such a route has a reconcile in flight.
	hopeless    bool      // No route can become complete.
}

func (in *injection[R]) progress() progress[R] {
	in.observed.mu.Lock()
	defer in.observed.mu.Unlock()
	routes := in.possible
	if in.own != nil && !in.own.empty() {
		routes = []*route[R]{in.own}
	}
	p := progress[R]{hopeless: true}
	for _, r := range routes {
		p.hopeless = p.hopeless && r.empty()
		if r.complete() && (p.complete == nil || len(r.waiters) > len(p.complete.waiters)) {
			p.complete = r
		}
	}
	for _, r := range routes {
		if p.complete != nil && r.mayExtend(p.complete) {
			p.doubtful, p.reconciling = true, p.reconciling || r.reconciling()
		}
	}
	return p
}

// failure says what stands in the way on each route.
func (in *injection[R]) failure() error {
	in.observed.mu.Lock()
	defer in.observed.mu.Unlock()
	routes := in.possible
	if in.own != nil && in.own.empty() {
		routes = append([]*route[R]{in.own}, routes...)
	} else if in.own != nil {
		routes = []*route[R]{in.own}
	}
	if len(routes) == 0 {
		causes := append([]string{"the topic has no subscriber that could deliver the event"}, in.ruledOut...)
		return errors.New(strings.Join(causes, "; ") + "; the controller must watch a source of this topic, and still be running")
	}
	var causes []string
	for _, r := range routes {
		if !r.complete() {
			causes = append(causes, r.obstacle())
		}
	}
	return errors.New(strings.Join(causes, "; "))
}
