// Package webhook admits evictions, deletes, execs, attaches and port-forwards. The handlers run on every replica, answer
// for pods that have not opted in without an API call, and allow a request that they fail to judge,
// unless it is for a pod that is known to be held.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/terminals"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
)

var evictions = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "holdfast_webhook_evictions_total",
	Help: "Evictions that the webhook allowed, refused, or allowed because of an error.",
}, []string{"result"})

// Eviction refuses to evict a pod that is in use. Add it to the manager as well as to the server.
type Eviction struct {
	*guard
	recorder *events.Recorder
	attempts workqueue.TypedInterface[attempt]
}

// NewEviction returns the handler.
func NewEviction(c client.Client, pods *podcache.Cache, watcher Watcher, tell terminals.Tell, recorder *events.Recorder, clock clock.PassiveClock) *Eviction {
	return &Eviction{guard: newGuard(c, pods, watcher, tell, clock), recorder: recorder, attempts: workqueue.NewTyped[attempt]()}
}

// review is one eviction.
type review struct {
	pod  types.NamespacedName
	uid  *types.UID // which pod of that name is meant, if the eviction says
	user string
	// kubectl drain marks a dry run only inside the Eviction.
	dryRun, ping bool
	// optional is set for a rollout of ours and for holds.optionalEvictors. They can wait for ever.
	optional bool
}

func (r review) means(pod *corev1.Pod) bool { return pod != nil && (r.uid == nil || *r.uid == pod.UID) }
func (r review) startsDeadline() bool       { return !r.dryRun && !r.optional }

// Handle answers 429, on which drains retry. Any other refusal would abort them or read as success.
func (e *Eviction) Handle(ctx context.Context, req admission.Request) admission.Response {
	r, err := e.read(req)
	if r.ping {
		return refuse(hold.PingAnswer)
	}
	var refusal string
	if err == nil {
		refusal, err = e.judge(ctx, r)
	}
	if countReview(ctx, evictions, refusal, err) {
		return refuse(refusal)
	}
	return admission.Allowed("")
}

func refuse(message string) admission.Response {
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusTooManyRequests, Reason: metav1.StatusReasonTooManyRequests, Message: message,
	}}}
}

func (e *Eviction) read(req admission.Request) (review, error) {
	var eviction policyv1.Eviction
	if err := json.Unmarshal(req.Object.Raw, &eviction); err != nil {
		return review{}, fmt.Errorf("decode the eviction: %w", err)
	}
	r := review{pod: types.NamespacedName{Namespace: req.Namespace, Name: req.Name}, user: req.UserInfo.Username, dryRun: req.DryRun != nil && *req.DryRun}
	if options := eviction.DeleteOptions; options != nil {
		r.dryRun = r.dryRun || len(options.DryRun) > 0
		if options.Preconditions != nil {
			r.uid = options.Preconditions.UID
		}
	}
	r.ping = r.dryRun && metav1.HasAnnotation(eviction.ObjectMeta, hold.AnnotationPing)
	r.optional = metav1.HasAnnotation(eviction.ObjectMeta, hold.AnnotationRollout) || e.cache.Settings().Get().Holds.OptionalEvictors.Match(r.user)
	return r, nil
}
