package bustest

import (
	"reflect"
	"slices"
)

// route is what the sources of one controller have done with an event so far.
type route[R comparable] struct {
	queue        any  // It identifies the controller, and is nil for sources that were not started.
	own, foreign bool // Neither is set if it is not known whether the controller calls the observed reconciler.
	sources      []string
	handling     bool // A handler has yet to return.
	waiters      []*waiter[R]
}

// routes groups the deliveries by controller. That cannot be done once and for all at the publication, because a
// source may start later. A controller starts all its sources before its first reconcile, which is soon enough.
func (in *injection[R]) routes() []*route[R] {
	var routes []*route[R]
	for _, d := range in.deliveries {
		ctx, queue := d.Source.Origin()
		owner := controllerOf(ctx)
		own := slices.Contains(in.observed.controllers, owner)
		i := slices.IndexFunc(routes, func(r *route[R]) bool { return r.own && own || sameQueue(r.queue, queue) })
		if i < 0 {
			i = len(routes)
			routes = append(routes, &route[R]{queue: queue, own: own, foreign: !own && owner != nil && len(in.observed.controllers) > 0})
		}
		r := routes[i]
		r.sources = append(r.sources, d.Subscriber)
		r.handling = r.handling || !d.handled
		r.waiters = appendNew(r.waiters, d.waiters...)
	}
	return routes
}

// sameQueue does not panic on a custom queue whose type cannot be compared.
func sameQueue(a, b any) bool { return a != nil && reflect.ValueOf(a).Comparable() && a == b }

// empty reports whether the handlers have returned without enqueuing anything.
func (r *route[R]) empty() bool { return !r.handling && len(r.waiters) == 0 }

// complete reports whether something was enqueued and all of it has been reconciled.
func (r *route[R]) complete() bool {
	return !r.handling && len(r.waiters) > 0 && !slices.ContainsFunc(r.waiters, func(w *waiter[R]) bool { return !w.ended })
}
