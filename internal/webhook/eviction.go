// Package webhook admits evictions, execs and attaches. Both handlers run on every replica, answer
// for pods that have not opted in without an API call, and allow a request that they fail to judge.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
)

// The API server waits five seconds and then lets the eviction through. Reading the pod, gathering the
// facts and recording the attempt must fit in that time even if each of them hangs.
const (
	apiTimeout   = time.Second
	probeTimeout = 2 * time.Second
)

var evictions = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "holdfast_webhook_evictions_total",
	Help: "Evictions that the webhook allowed, refused, or allowed because of an error.",
}, []string{"result"})

// Eviction refuses to evict a pod that is in use.
type Eviction struct {
	Client client.Client
	Cache  *podcache.Cache
	// Refresh probes a pod now, on any replica.
	Refresh podcache.Observe
	Clock   clock.PassiveClock
}

// Handle answers 429, on which drains retry. Any other refusal would abort them or read as success.
func (e *Eviction) Handle(ctx context.Context, req admission.Request) admission.Response {
	refusal, err := e.judge(ctx, req)
	switch {
	case err != nil:
		log.FromContext(ctx).Error(err, "Could not judge an eviction; leaving it to the budgets")
		evictions.WithLabelValues("error").Inc()
	case refusal != "":
		evictions.WithLabelValues("refused").Inc()
		return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Message: refusal,
		}}}
	default:
		evictions.WithLabelValues("allowed").Inc()
	}
	return admission.Allowed("")
}

// judge returns why the eviction is refused, or "".
func (e *Eviction) judge(ctx context.Context, req admission.Request) (string, error) {
	pod, err := e.pod(ctx, types.NamespacedName{Namespace: req.Namespace, Name: req.Name})
	if err != nil || pod == nil || pod.DeletionTimestamp != nil {
		return "", err
	}
	var eviction policyv1.Eviction
	if err := json.Unmarshal(req.Object.Raw, &eviction); err != nil {
		return "", fmt.Errorf("decode the eviction: %w", err)
	}
	if options := eviction.DeleteOptions; options != nil && options.Preconditions != nil &&
		options.Preconditions.UID != nil && *options.Preconditions.UID != pod.UID {
		return "", nil // It is for an earlier pod of this name, and the API server will say so.
	}
	probing, stop := context.WithTimeout(ctx, probeTimeout)
	defer stop()
	facts, err := e.Cache.Facts(probing, pod, e.Refresh, e.Clock.Now())
	if err != nil {
		return "", err
	}
	verdict := hold.Decide(facts)

	ctx, cancel := context.WithTimeout(ctx, 3*apiTimeout/2)
	defer cancel()
	if startsDeadline(req, &eviction) {
		if verdict.Drain, err = e.recordAttempt(ctx, facts, verdict.Held, req.UserInfo.Username); err != nil {
			// The refusal stands, and the drain's next attempt starts the deadline.
			log.FromContext(ctx).Error(err, "Could not record an eviction attempt")
		}
	}
	if verdict.Held {
		return refusal(pod, facts.Options, verdict), nil
	}
	// The API server looks at budgets next, and answers 500 if it finds ours beside a team's own.
	remains, err := e.Cache.HasLiveBudget(ctx, pod)
	if remains || (err != nil && facts.HasBudget) {
		return fmt.Sprintf("the hold on pod %s/%s is ending: %s. Try again in a moment", pod.Namespace, pod.Name, verdict.Message), nil
	}
	return "", err
}

// pod returns nil for a pod that is not ours. Ours are read live, so that a release or a restarted
// container counts at once, and from the cache only if the API server fails.
func (e *Eviction) pod(ctx context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	bounded, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if ours, err := e.Cache.Concerns(bounded, key); err != nil || !ours {
		return nil, err
	}
	pod, err := e.Cache.LivePod(bounded, key)
	if err != nil {
		if cached, _ := e.Cache.EnrolledPod(ctx, key); cached != nil {
			return cached, nil
		}
	}
	return pod, err
}

// startsDeadline is false for dry runs, which kubectl drain marks only inside the Eviction, and for
// our own rollouts.
func startsDeadline(req admission.Request, eviction *policyv1.Eviction) bool {
	_, rollout := eviction.Annotations[hold.AnnotationRollout]
	dryRun := (req.DryRun != nil && *req.DryRun) || (eviction.DeleteOptions != nil && len(eviction.DeleteOptions.DryRun) > 0)
	return !rollout && !dryRun
}

func refusal(pod *corev1.Pod, options hold.Options, verdict hold.Verdict) string {
	ends := fmt.Sprintf("A real drain would end the hold after %s.", options.DrainDeadline)
	if verdict.Drain != nil {
		ends = fmt.Sprintf("The hold ends when the work does, or at the drain deadline, %s.", hold.Timestamp(verdict.Drain.Deadline))
	}
	return fmt.Sprintf("pod %[1]s/%[2]s is held, %[3]s. %[4]s To override: kubectl annotate --overwrite -n %[1]s pod/%[2]s %[5]s=true",
		pod.Namespace, pod.Name, verdict.Message, ends, hold.AnnotationRelease)
}
