package webhook

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/terminals"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/kube/slots"
)

const (
	// The API server waits five seconds and then lets the request through. A review must end well before
	// that even if each of its steps hangs, and sooner still if we already know that the pod is held.
	reviewTimeout  = 4 * time.Second
	recheckTimeout = 1500 * time.Millisecond
	apiTimeout     = time.Second
	probeTimeout   = 2 * time.Second

	// rechecksPerSecond is how many pods that are known to be held are checked live. Any more are refused from memory.
	rechecksPerSecond = 20
	// liveReviews is how many reviews may use the API server and trackers at once. Any more are told to try again.
	liveReviews, liveReviewsPerNamespace = 128, 32
)

// Watcher is the part of the TTY watcher that the webhook uses. Only Refresh works on a standby.
type Watcher interface {
	Get(*corev1.Pod) hold.Observation
	Refresh(context.Context, *corev1.Pod) hold.Observation
}

// guard is what the reviews of evictions and of deletes share.
type guard struct {
	client client.Client
	cache  *podcache.Cache
	probes *sharedProbes
	tell   terminals.Tell
	clock  clock.PassiveClock

	rechecks  *rate.Limiter
	slots     *slots.Pool
	farewells *lru.Cache // when each pod's terminals had their last message, by UID
}

func newGuard(c client.Client, pods *podcache.Cache, watcher Watcher, tell terminals.Tell, clock clock.PassiveClock) *guard {
	return &guard{
		client: c, cache: pods, probes: &sharedProbes{watcher: watcher, clock: clock}, tell: tell, clock: clock,
		rechecks: rate.NewLimiter(rechecksPerSecond, rechecksPerSecond), slots: slots.New(liveReviews, liveReviewsPerNamespace), farewells: lru.New(4096),
	}
}

// admit grants a live check and says how long it may take, or returns a nil release.
//
// For a pod that is known to be held, a live check only makes a logout or a release count at once. Clients that
// retry without a pause would turn that into more requests than the API server answers in time, and a late
// refusal is a removal. So those checks are rationed, and never wait.
func (g *guard) admit(ctx context.Context, namespace string, held bool, now time.Time) (release func(), timeout time.Duration) {
	if !held {
		waiting, stop := context.WithTimeout(ctx, apiTimeout/2)
		defer stop()
		return g.slots.Acquire(waiting, namespace), reviewTimeout
	}
	if !g.rechecks.AllowN(now, 1) {
		return nil, 0
	}
	return g.slots.Try(namespace), recheckTimeout
}

// remembered judges from the last poll.
func remembered(f hold.Facts) hold.Verdict {
	verdict := hold.Decide(f)
	if f.Seen.Since.IsZero() && verdict.Held && podstatus.IsTrue(f.Pod, hold.ConditionHeld) {
		verdict.Message = podstatus.Condition(f.Pod, hold.ConditionHeld).Message // A standby polls nothing, but the leader has said who is there.
	}
	return verdict
}

// countReview reports whether a review ends in a refusal.
func countReview(ctx context.Context, results *prometheus.CounterVec, refusal string, err error) (refused bool) {
	result := "allowed"
	if err != nil {
		log.FromContext(ctx).Error(err, "Could not judge a pod's removal; allowing it")
		result = "error"
	} else if refused = refusal != ""; refused {
		result = "refused"
	}
	results.WithLabelValues(result).Inc()
	return refused
}

func tooBusy(pod types.NamespacedName) string {
	return fmt.Sprintf("holdfast is too busy to check whether pod %s is in use. Try again in a moment", pod)
}

func tooSlow(pod types.NamespacedName) string {
	return fmt.Sprintf("holdfast could not check in time whether pod %s is in use. Try again in a moment, or raise watchers.tty.rate", pod)
}

func holdEnding(pod types.NamespacedName, v hold.Verdict) string {
	return fmt.Sprintf("the hold on pod %s is ending: %s. Try again in a moment", pod, v.Message)
}

func releaseCommand(pod *corev1.Pod) string {
	return fmt.Sprintf("kubectl annotate --overwrite -n %s pod/%s %s=%s", pod.Namespace, pod.Name, hold.AnnotationRelease, hold.ReleaseOnce)
}
