package bench

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/test/operatorproc"
)

const (
	small = 1000
	// window is how long hung trackers are watched, and where the baseline's slow rows are cut off.
	window = 8 * time.Second
)

// figures maps a benchmark's units to their values.
type figures map[string]float64

// BenchmarkScale measures the operator, and the program in scalebaseline, on one control plane and one
// set of pods. Each row is measured once. SCALE_IDLE (a duration) sets the idle window, and SCALE_PODS
// the large size.
func BenchmarkScale(b *testing.B) {
	idle, large := 20*time.Second, 10_000
	var err error
	if value := os.Getenv("SCALE_IDLE"); value != "" {
		idle, err = time.ParseDuration(value)
		require.True(b, err == nil && idle >= 5*time.Second, "SCALE_IDLE is %q: use a duration of at least 5s", value)
	}
	if value := os.Getenv("SCALE_PODS"); value != "" {
		large, err = strconv.Atoi(value)
		require.True(b, err == nil && large >= 2*small && large <= 50_000, "SCALE_PODS is %q: use a number from 2000 to 50000", value)
	}
	r := newRig(b)
	r.grow(b, small)
	for _, row := range []struct {
		name    string
		measure func(*testing.B) figures
	}{
		{"baseline/sweep", r.baselineSweep},
		{"baseline/hung", func(b *testing.B) figures { r.startBaseline(b); return r.hung() }},
		{"baseline/logins", r.baselineLogins},
		{"holdfast/sweep", r.sweep},
		{"holdfast/hung", func(b *testing.B) figures { r.runOperator(b); return r.hung() }},
		{"holdfast/logins", r.logins},
		{"holdfast/held", func(b *testing.B) figures { r.holdAll(b); return r.sweep(b) }},
		{"both/idle", func(b *testing.B) figures { return r.idle(b, idle) }},
		{"plain/logins", r.plainLogins},
		{"holdfast/large", func(b *testing.B) figures { r.stopOperator(); r.grow(b, large); return r.sweep(b) }},
		{"baseline/large", func(b *testing.B) figures { r.stopOperator(); r.grow(b, large); return r.baselineSweep(b) }},
	} {
		var measured figures
		ok := b.Run(row.name, func(b *testing.B) {
			if measured == nil {
				measured = row.measure(b)
			}
			b.ReportMetric(0, "ns/op")
			for unit, value := range measured {
				b.ReportMetric(value, unit)
			}
		})
		if !ok {
			return
		}
	}
}

// sweep times five sweeps, each from the operator's own start time to the last tracker's answer.
func (r *rig) sweep(b *testing.B) figures {
	r.runOperator(b)
	starts := []time.Time{r.lastSweep(b)}
	before, began := usageOf(b, r.operator.PID()), time.Now()
	var highest usage
	for len(starts) < 6 {
		time.Sleep(time.Second)
		if start := r.lastSweep(b); start.After(starts[len(starts)-1]) {
			starts = append(starts, start)
		}
		if now := usageOf(b, r.operator.PID()); now.rss > highest.rss {
			highest = now
		}
		require.Less(b, time.Since(began), 3*time.Minute, "the operator has stopped sweeping")
	}
	after, polls := usageOf(b, r.operator.PID()), len(r.trackers.since(began))
	r.awaitCoverage(b, starts[5])
	var took []float64
	for _, start := range starts[1:] {
		took = append(took, r.awaitCoverage(b, start).Seconds())
	}
	slices.Sort(took)
	return figures{
		"pods": float64(len(r.pods)), "sweep-s": took[2], "slowest-s": took[4], "cpu-us/poll": 1e6 * (after.cpuSeconds - before.cpuSeconds) / float64(polls),
		"rss-MiB": highest.rss, "file-MiB": highest.file, "peak-MiB": after.peak,
	}
}

// baselineSweep times the first sweep, or as much of it as fits in the window.
func (r *rig) baselineSweep(b *testing.B) figures {
	baseline, began := r.startBaseline(b)
	var polled int
	var last time.Time
	for polled < len(r.pods) && time.Since(began) < window {
		time.Sleep(250 * time.Millisecond)
		polled, last = r.trackers.coverage(began, len(r.pods))
	}
	used := usageOf(b, baseline.PID())
	return figures{"pods": float64(len(r.pods)), "polled": float64(polled), "sweep-s": last.Sub(began).Seconds(), "rss-MiB": used.rss, "file-MiB": used.file}
}

// hung makes a tenth of the trackers hang at the same moment, and watches the polls of the others. It
// looks back one interval, so that the first sweep to meet the hung trackers counts in full.
func (r *rig) hung() figures {
	from := time.Now()
	time.Sleep(2 * time.Second)
	r.trackers.hanging.Store(true)
	defer r.trackers.hanging.Store(false)
	time.Sleep(window)
	until := time.Now()
	longest, fewest := r.trackers.waits(from, until, small)
	return figures{"window-s": until.Sub(from).Seconds(), "longest-gap-s": longest.Seconds(), "fewest-polls": float64(fewest)}
}

func (r *rig) budgetCount() int { return len(r.budgets.ListKeys()) }

func (r *rig) baselineLogins(b *testing.B) figures {
	r.trackers.loggedIn.Store(small)
	baseline, began := r.startBaseline(b)
	waitFor(b, "the window's end", func() bool { return r.budgetCount() == small || time.Since(began) > window })
	measured := figures{"logins-s": time.Since(began).Seconds(), "budgets": float64(r.budgetCount())}

	baseline.Kill()
	r.trackers.loggedIn.Store(0)
	inParallel(b, 0, small/podsPerNamespace, func(ctx context.Context, i int) error {
		budgets := r.cluster.Clientset.PolicyV1().PodDisruptionBudgets(r.pods[i*podsPerNamespace].Namespace)
		return budgets.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	})
	waitFor(b, "the baseline's budgets to go", func() bool { return r.budgetCount() == 0 })
	return measured
}

// logins logs in to every pod at the worst moment, just after a sweep.
func (r *rig) logins(b *testing.B) figures {
	r.runOperator(b)
	r.awaitCoverage(b, time.Now()) // Trackers that hung may still be in backoff.
	r.awaitCoverage(b, r.lastSweep(b))
	require.Zero(b, r.budgetCount())
	began, before := time.Now(), usageOf(b, r.operator.PID())
	r.trackers.loggedIn.Store(small)
	waitFor(b, "every budget", func() bool { return r.budgetCount() == small })
	took, unseen := time.Since(began), r.trackers.since(began)[0].asked.Sub(began)
	time.Sleep(2 * time.Second) // Events are sent in the background.
	after := usageOf(b, r.operator.PID())
	return figures{
		"logins-s": took.Seconds(), "unseen-s": unseen.Seconds(), "writes/login": besidesLease(r.writes(b, operatorUser, began)) / small,
		"cpu-s": after.cpuSeconds - before.cpuSeconds, "peak-MiB": after.peak,
	}
}

func besidesLease(writes map[string]float64) (sum float64) {
	for resource, count := range writes {
		if resource != leaderLease {
			sum += count
		}
	}
	return sum
}

// holdAll returns a held pod, once the first thousand all are.
func (r *rig) holdAll(b *testing.B) (pod *corev1.Pod) {
	r.runOperator(b)
	r.trackers.loggedIn.Store(small)
	waitFor(b, "every budget", func() bool { return r.budgetCount() == small })
	waitFor(b, "the record of a hold", func() bool {
		var err error
		pod, err = r.cluster.Clientset.CoreV1().Pods(r.pods[0].Namespace).Get(b.Context(), r.pods[0].Name, metav1.GetOptions{})
		require.NoError(b, err)
		return pod.Annotations[hold.AnnotationReport] != ""
	})
	return pod
}

// plainLogins makes the operator's three writes for each of a thousand fresh pods, under its account,
// with a client that does nothing else.
func (r *rig) plainLogins(b *testing.B) figures {
	model := r.holdAll(b)
	held := model.Status.Conditions[slices.IndexFunc(model.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == hold.ConditionHeld })]
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"annotations": model.Annotations}, "status": map[string]any{"conditions": []corev1.PodCondition{held}},
	})
	require.NoError(b, err)
	r.stopOperator()
	r.grow(b, 2*small)
	r.trackers.loggedIn.Store(2 * small)

	kubeconfig, err := r.cluster.ServiceAccountKubeconfig(b.Context(), operatorproc.Namespace, operatorproc.ServiceAccount)
	require.NoError(b, err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(b, err)
	config.QPS = -1
	api, err := kubernetes.NewForConfig(config)
	require.NoError(b, err)

	began := time.Now()
	inParallel(b, small, 2*small, func(ctx context.Context, i int) error {
		pod := r.pods[i]
		if _, err := api.PolicyV1().PodDisruptionBudgets(pod.Namespace).Create(ctx, hold.Budget(pod, 0), metav1.CreateOptions{}); err != nil {
			return err
		}
		if _, err := api.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
		_, err := api.EventsV1().Events(pod.Namespace).Create(ctx, &eventsv1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name + ".held"},
			Regarding:  corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			EventTime:  metav1.NowMicro(), ReportingController: "holdfast", ReportingInstance: "plain",
			Type: corev1.EventTypeNormal, Action: "Hold", Reason: "Held", Note: "Evictions are refused, " + held.Message,
		}, metav1.CreateOptions{})
		return err
	})
	waitFor(b, "every budget", func() bool { return r.budgetCount() == 2*small })
	return figures{"logins-s": time.Since(began).Seconds(), "writes/login": besidesLease(r.writes(b, operatorUser, began)) / small}
}
