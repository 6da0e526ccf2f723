package webhook

import (
	"context"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	farewellTimeout = 500 * time.Millisecond
	// farewellEvery keeps an eviction that something after us refuses from writing at every retry.
	farewellEvery = time.Minute
)

// someoneThere reports whether a pod may have an open terminal.
func someoneThere(v hold.Verdict) bool {
	return v.Reason != hold.ReasonIdle || len(v.IdleTerminals) > 0
}

// sayFarewell gives a pod's terminals a last message, before we allow its removal. cause is empty for an eviction.
func (g *guard) sayFarewell(ctx context.Context, f hold.Facts, cause hold.Cause, by string) {
	if last, found := g.farewells.Get(f.Pod.UID); found && f.Now.Sub(last.(time.Time)) < farewellEvery {
		return
	}
	g.farewells.Add(f.Pod.UID, f.Now)
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	if _, err := g.tell(ctx, f.Pod, trackerapi.Warning{Kind: trackerapi.WarnEvicting, Cause: cause.ForTracker(), RequestedBy: by, Deadline: f.Now}); err != nil {
		log.FromContext(ctx).Info("Could not tell the terminals of a removal", "cause", err.Error())
	}
}

// budgetRefuses reports whether someone else's budget will stop the eviction, so that the message would be false.
func (e *Eviction) budgetRefuses(ctx context.Context, f hold.Facts) bool {
	budgets, _ := e.cache.ForeignBudgets(ctx, f.Pod.Namespace)
	return slices.ContainsFunc(budgets, func(b policyv1.PodDisruptionBudget) bool { return hold.Selects(&b, f.Pod) && hold.Refuses(&b, f.Pod) })
}
