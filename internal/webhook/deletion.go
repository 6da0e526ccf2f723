package webhook

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// leaderLag is how long a review waits for the leader to record a logout, which takes up to one poll.
// After leaderPatience, no leader is taken to be running, and deletes do not wait for one.
const (
	leaderLag      = 2500 * time.Millisecond
	leaderPatience = 30 * time.Second
)

var deletes = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "holdfast_webhook_deletes_total",
	Help: "Deletes of opted-in pods that the webhook allowed, refused, or allowed because of an error.",
}, []string{"result"})

// Deletion refuses to delete a pod that is in use and protected from all removals. It gives any opted-in
// pod's terminals a last message before it allows a delete.
type Deletion struct {
	*guard
	live     client.Reader
	recorder *events.Recorder
	// endings has, by ending, when a pod that is recorded as held was first found idle.
	endings *lru.Cache
}

// ending names one hold of one pod.
type ending struct {
	pod   types.UID
	began int64
}

// NewDeletion returns the handler. It shares its probes and limits with evictions.
func NewDeletion(evictions *Eviction, live client.Reader, recorder *events.Recorder) *Deletion {
	return &Deletion{guard: evictions.guard, live: live, recorder: recorder, endings: lru.New(4096)}
}

// Handle answers 403, after which Kubernetes' controllers try again.
func (d *Deletion) Handle(ctx context.Context, req admission.Request) admission.Response {
	r, err := readDelete(req)
	var refusal string
	if err == nil {
		refusal, err = d.judge(ctx, r)
	}
	if countReview(ctx, deletes, refusal, err) {
		return admission.Denied(refusal)
	}
	return admission.Allowed("")
}

// judge returns why the delete is refused, or "".
func (d *Deletion) judge(ctx context.Context, r deleteReview) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	if r.pod.DeletionTimestamp != nil || podstatus.Finished(r.pod) || !d.cache.Watches(r.pod.Namespace) {
		return "", nil
	}
	m, err := d.membership(ctx, r.pod)
	if err != nil || !m.Managed {
		return "", err
	}
	facts, err := d.cache.MemberFacts(ctx, r.pod, m, d.probes.last, d.clock.Now())
	if err != nil {
		return "", err
	}
	verdict := remembered(facts)
	if facts.Options.GuardsDeletes && !r.exempt(facts.Now) {
		var refusal string
		if facts, verdict, refusal = d.check(ctx, facts, verdict); verdict.Held {
			return d.refuse(ctx, r, facts, verdict), nil
		} else if refusal != "" {
			return refusal, nil
		}
	} else if verdict.Unsure && !verdict.Held && hold.ReadReport(r.pod) == nil {
		return "", nil // A standby polls nothing, and the leader has recorded nobody.
	}
	if !r.dryRun && someoneThere(verdict) {
		why := r.deletion()
		if recorded := hold.WaitingDeletion(r.pod, facts.Options); recorded != nil && recorded.Cause != hold.CauseDelete && (why.Cause != hold.CauseDelete || recorded.Cause.Final()) {
			why = recorded.Deletion()
		} else {
			why, _ = d.refine(ctx, r)
		}
		d.sayFarewell(ctx, facts, why.Cause, why.By)
	}
	return "", nil
}

// membership falls back on the caches if the API server is slow to confirm them.
func (d *Deletion) membership(ctx context.Context, pod *corev1.Pod) (hold.Membership, error) {
	bounded, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if m, err := d.cache.Membership(bounded, pod); err == nil {
		return m, nil
	}
	return d.cache.CachedMembership(ctx, pod)
}

// check probes the pod, under the same limits as for an eviction. It returns a refusal if it could not.
func (d *Deletion) check(ctx context.Context, f hold.Facts, known hold.Verdict) (hold.Facts, hold.Verdict, string) {
	if f.Options.Released != "" {
		return f, known, ""
	}
	key := client.ObjectKeyFromObject(f.Pod)
	release, timeout := d.admit(ctx, key.Namespace, known.Held, f.Now)
	if release == nil {
		return f, known, tooBusy(key)
	}
	defer release()
	probing, stop := context.WithTimeout(ctx, min(timeout, probeTimeout))
	defer stop()
	f.Seen = d.probes.fresh(probing, f.Pod)
	verdict := hold.Decide(f)
	if missedTurn(f, verdict, d.cache.Settings().Get().Watchers.TTY) {
		return f, verdict, tooSlow(key)
	}
	ended := verdict.Reason == hold.ReasonIdle || verdict.Reason == hold.ReasonDeadline
	if ended && podstatus.IsTrue(f.Pod, hold.ConditionHeld) && !d.awaitRelease(ctx, f.Pod) {
		return f, verdict, holdEnding(key, verdict)
	}
	return f, verdict, ""
}

// awaitRelease keeps the leader from reporting a delete right after a logout as the loss of a held pod, and lets
// it say that a deadline has passed while there is still a pod to say it of. It reports whether the delete may go on.
// The leader's write makes the API server ask us again, so no login meanwhile is missed.
func (d *Deletion) awaitRelease(ctx context.Context, pod *corev1.Pod) bool {
	key := ending{pod.UID, podstatus.Condition(pod, hold.ConditionHeld).LastTransitionTime.Unix()}
	if first, found := d.endings.Get(key); !found {
		d.endings.Add(key, d.clock.Now())
	} else if d.clock.Since(first.(time.Time)) >= leaderPatience {
		return true
	}
	err := wait.PollUntilContextTimeout(ctx, leaderLag/50, leaderLag, true, func(ctx context.Context) (bool, error) {
		cached, err := d.cache.EnrolledPod(ctx, client.ObjectKeyFromObject(pod))
		return cached == nil || !podstatus.IsTrue(cached, hold.ConditionHeld), err
	})
	return err == nil
}

// refuse starts the deadline and words the refusal, or returns "". A write that fails is left to the next attempt.
func (d *Deletion) refuse(ctx context.Context, r deleteReview, f hold.Facts, v hold.Verdict) string {
	deletion := r.deletion()
	optional := deletion.Cause == hold.CauseDelete && f.Options.OptionalEvictors.Match(r.user)
	if !r.dryRun && !optional && hold.DeletionDue(r.pod, deletion.Cause, f.Options.Holds, f.Now) {
		if drain, err := d.record(ctx, r, f); apierrors.IsForbidden(err) && deletion.Cause == hold.CauseNamespaceDeleted {
			return "" // Our Role has gone with the namespace, and with no deadline the hold might never end.
		} else if err != nil {
			log.FromContext(ctx).Error(err, "Could not record a refused delete")
		} else if drain != nil {
			v.Drain = drain
		}
	}
	ends := "The hold ends when the work does."
	if v.Drain != nil {
		ends = fmt.Sprintf("The hold ends when the work does, or at its deadline, %s.", hold.Timestamp(v.Drain.Deadline))
	}
	override := fmt.Sprintf("kubectl delete -n %s pod/%s --force, or to let it stop gracefully, first %s", r.pod.Namespace, r.pod.Name, releaseCommand(r.pod))
	if !r.canForce() {
		override = releaseCommand(r.pod) + " (--force has no effect on a pod whose terminationGracePeriodSeconds is 0)"
	}
	return fmt.Sprintf("pod %s is held, %s. %s To override: %s", client.ObjectKeyFromObject(r.pod), v.Message, ends, override)
}

// record returns the pod's earliest deadline.
func (d *Deletion) record(ctx context.Context, r deleteReview, f hold.Facts) (earliest *hold.Drain, err error) {
	deletion, start := d.refine(ctx, r)
	now := d.clock.Now()
	var news *hold.Drain
	err = patchPod(ctx, d.client, d.cache, f.Pod, func(pod *corev1.Pod, patch *podstatus.Patch) error {
		if news = nil; hold.DeletionDue(pod, deletion.Cause, f.Options.Holds, now) {
			before := hold.WaitingDeletion(pod, f.Options)
			pod = podstatus.With(pod, hold.RecordDeletion(patch, pod, deletion, start, now))
			if after := hold.WaitingDeletion(pod, f.Options); before == nil || before.Cause != after.Cause {
				news = after
			}
		}
		earliest = hold.DrainOf(pod, f.Options)
		return nil
	})
	if err == nil && news != nil {
		news.Deadline = earliest.Deadline
		d.recorder.Record(ctx, f.Pod, hold.EventDeleteRequested(*news))
	}
	return earliest, err
}
