package bench

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// witnesses is how many well-behaved pods, each in another namespace, log in to have their budgets timed.
const witnesses = 10

// BenchmarkTenants measures what some tenants' pods cost the others. The bad pods are the first, and have
// 100 to a namespace, or all the same one with SCALE_TENANTS=one. SCALE_PODS sets the number of all pods.
func BenchmarkTenants(b *testing.B) {
	size := largeSize(b)
	r := newRig(b)
	many := size * 3 / 10
	switch value := os.Getenv("SCALE_TENANTS"); value {
	case "one":
		r.oneTenant = many
	default:
		require.Empty(b, value, `SCALE_TENANTS must be "one" or unset`)
	}
	beside := func(bad int, answer http.HandlerFunc) func(*testing.B) figures {
		return func(b *testing.B) figures { r.grow(b, size); return r.beside(b, bad, answer) }
	}
	runRows(b, []row{
		{"flapping", r.flapping},
		{"none", beside(0, nil)},
		{"bombs", beside(5, answerWith(`{"total":1,"sessions":[`, `{},`, `{}]}`))},
		{"hung", beside(many, func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() })},
		{"slow", beside(many, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(900 * time.Millisecond)
			_, _ = w.Write(r.trackers.idle)
		})},
		{"large", beside(size/20, answerWith(`{"total":0,"sessions":[],"processes":[`, `{"pid":"1","command":"sh","user":"root"},`, `{}]}`))},
		{"annotations", r.annotations}, // last, since the pods keep them
	})
}

// answerWith answers with head, item as often as the operator will read, and tail.
func answerWith(head, item, tail string) http.HandlerFunc {
	body := []byte(head + strings.Repeat(item, (trackerapi.MaxReplyBytes-len(head)-len(tail))/len(item)) + tail)
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }
}

// beside has the first trackers misbehave, and times other pods' budgets: as the trouble begins, once it has
// lasted, and from the first poll after a restart.
func (r *rig) beside(b *testing.B, bad int, answer http.HandlerFunc) figures {
	r.runOperator(b)
	var watched []int
	for i := range witnesses {
		watched = append(watched, len(r.pods)-1-i*podsPerNamespace)
	}
	var (
		loggedIn  atomic.Bool
		firstSeen sync.Map
		allSeen   atomic.Pointer[time.Time] // when the last witness first told of its login
	)
	r.trackers.scripted.Store(new(script(func(pod int, w http.ResponseWriter, req *http.Request) bool {
		switch {
		case pod < bad:
			answer(w, req)
		case loggedIn.Load() && slices.Contains(watched, pod):
			if _, seen := firstSeen.LoadOrStore(pod, true); !seen {
				allSeen.Store(new(time.Now()))
			}
			_, _ = w.Write(r.trackers.inUse)
		default:
			return false
		}
		return true
	})))
	setLoggedIn := func(to bool) time.Time {
		loggedIn.Store(to)
		waitFor(b, "the witnesses' budgets", func() bool {
			return !slices.ContainsFunc(watched, func(pod int) bool { return r.hasBudget(pod) != to })
		})
		return time.Now()
	}
	login := func() float64 {
		defer setLoggedIn(false)
		began := time.Now()
		return setLoggedIn(true).Sub(began).Seconds()
	}

	began, before := time.Now(), usageOf(b, r.operator.PID())
	measured := figures{"before-MiB": before.rss, "onset-s": login()}
	for measured["lasting-s"] == 0 || time.Since(began) < window {
		measured["lasting-s"] = max(measured["lasting-s"], login())
	}
	after := usageOf(b, r.operator.PID())
	measured["peak-MiB"], measured["cores"] = after.peak, (after.cpuSeconds-before.cpuSeconds)/time.Since(began).Seconds()

	r.stopOperator()
	firstSeen.Clear()
	loggedIn.Store(true)
	began = time.Now()
	r.startOperator(b)
	held := setLoggedIn(true)
	first := r.trackers.since(began)[0].asked
	measured["restart-s"], measured["restart-polled-s"] = held.Sub(first).Seconds(), allSeen.Load().Sub(first).Seconds()
	setLoggedIn(false)
	r.trackers.scripted.Store(nil)
	r.stopOperator() // The next row needs its own peak, and no tracker in backoff.
	return measured
}

func (r *rig) hasBudget(pod int) bool {
	_, found, _ := r.budgets.GetByKey(client.ObjectKeyFromObject(hold.Budget(r.pods[pod], 0)).String())
	return found
}

// flapping counts the operator's writes while 100 trackers change their answer at every poll.
func (r *rig) flapping(b *testing.B) figures {
	const warmUp, length = 20 * time.Second, 20 * time.Second
	r.grow(b, small)
	r.runOperator(b)
	polls := make([]atomic.Int64, 100)
	r.trackers.scripted.Store(new(script(func(pod int, w http.ResponseWriter, _ *http.Request) bool {
		inUse := pod < len(polls) && polls[pod].Add(1)%2 == 1
		if inUse {
			_, _ = w.Write(r.trackers.inUse)
		}
		return inUse
	})))
	defer r.trackers.scripted.Store(nil)
	defer r.stopOperator()
	time.Sleep(warmUp)
	began := time.Now()
	time.Sleep(length)
	held := r.budgetCount()
	writes, _ := r.writes(b, operatorUser, began)
	require.Positive(b, writes[leaderLease], "the audit log does not show the operator")
	return figures{"writes/s": besidesLease(writes) / length.Seconds(), "held": float64(held)}
}

// annotations restarts the operator before and after 555 pods get 250 kB under a key of ours that means nothing.
func (r *rig) annotations(b *testing.B) figures {
	r.grow(b, small)
	restart := func() usage {
		r.runOperator(b)
		defer r.stopOperator()
		r.awaitCoverage(b, time.Now())
		return usageOf(b, r.operator.PID())
	}
	before := restart()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"holdfast.dev/x": %q}}}`, strings.Repeat("x", 250_000))
	inParallel(b, 0, 555, func(ctx context.Context, i int) error {
		_, err := r.cluster.Clientset.CoreV1().Pods(r.pods[i].Namespace).Patch(ctx, r.pods[i].Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	after := restart()
	return figures{"pods": float64(len(r.pods)), "before-MiB": before.peak, "peak-MiB": after.peak, "rss-MiB": after.rss}
}
