package bench

import (
	"context"
	"encoding/json"
	"slices"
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
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

func (r *rig) budgetCount() int { return len(r.budgets.ListKeys()) }

func (r *rig) baselineLogins(b *testing.B) figures {
	r.trackers.loggedIn.Store(small)
	baseline, began := r.startBaseline(b)
	waitFor(b, "the window's end", func() bool { return r.budgetCount() == small || time.Since(began) > window })
	measured := figures{"logins-s": time.Since(began).Seconds(), "budgets": float64(r.budgetCount())}

	baseline.Kill()
	r.trackers.loggedIn.Store(0)
	r.deleteBudgets(b, 0)
	return measured
}

// deleteBudgets removes the budgets of a thousand pods, which must be the last that have any.
func (r *rig) deleteBudgets(b *testing.B, first int) {
	inParallel(b, 0, small/podsPerNamespace, func(ctx context.Context, i int) error {
		budgets := r.cluster.Clientset.PolicyV1().PodDisruptionBudgets(r.pods[first+i*podsPerNamespace].Namespace)
		return budgets.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	})
	waitFor(b, "the budgets to go", func() bool { return r.budgetCount() == first })
}

// rounds is how often a thousand budgets are timed. One round takes about a second, and can be off by half.
const rounds = 5

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// logins logs in to every pod at the worst moment, just after a sweep. All that follows the budgets is
// timed in the first round, while the pods have no record yet.
func (r *rig) logins(b *testing.B) figures {
	r.runOperator(b)
	measured := figures{}
	var took, seen []float64
	for round := range rounds {
		if round > 0 {
			r.trackers.loggedIn.Store(0)
			waitFor(b, "the budgets to go", func() bool { return r.budgetCount() == 0 })
			r.settle(b, time.Now())
		}
		r.awaitCoverage(b, time.Now()) // Trackers that hung may still be in backoff.
		r.awaitCoverage(b, r.lastSweep(b))
		require.Zero(b, r.budgetCount())
		began, before := time.Now(), usageOf(b, r.operator.PID())
		r.trackers.loggedIn.Store(small)
		waitFor(b, "every budget", func() bool { return r.budgetCount() == small })
		done := time.Now()
		swept := r.trackers.since(began)[0].asked
		took, seen = append(took, done.Sub(began).Seconds()), append(seen, done.Sub(swept).Seconds())
		if round == 0 {
			writes, ended := r.settle(b, began)
			require.GreaterOrEqual(b, writes["events"], float64(small))
			measured["written-s"], measured["writes/login"] = ended.Sub(began).Seconds(), besidesLease(writes)/small
			measured["cpu-s"] = usageOf(b, r.operator.PID()).cpuSeconds - before.cpuSeconds
		}
	}
	measured["logins-s"], measured["slowest-s"], measured["seen-s"] = median(took), slices.Max(took), median(seen)
	return measured
}

// settle waits until the operator's account has stopped writing. It returns the writes since from, and
// when the last of them ended.
func (r *rig) settle(b *testing.B, from time.Time) (writes map[string]float64, ended time.Time) {
	const quiet = 3 * time.Second
	waitFor(b, "the writes to end", func() bool {
		time.Sleep(quiet)  // Reading the log competes with what it measures.
		read := time.Now() // A long log takes seconds to parse, during which more may be written.
		writes, ended = r.writes(b, operatorUser, from)
		return read.Sub(ended) > quiet
	})
	return writes, ended
}

func besidesLease(writes map[string]float64) (sum float64) {
	for resource, count := range writes {
		if resource != leaderLease && resource != podReads {
			sum += count
		}
	}
	return sum
}

// holdAll returns a held pod, once the first thousand all are.
func (r *rig) holdAll(b *testing.B) *corev1.Pod {
	r.runOperator(b)
	r.trackers.loggedIn.Store(small)
	waitFor(b, "every budget", func() bool { return r.budgetCount() == small })
	r.settle(b, time.Now())
	pod, err := r.cluster.Clientset.CoreV1().Pods(r.pods[0].Namespace).Get(b.Context(), r.pods[0].Name, metav1.GetOptions{})
	require.NoError(b, err)
	require.Contains(b, pod.Annotations, hold.AnnotationReport)
	return pod
}

func (r *rig) plainLogins(b *testing.B) figures {
	model := r.holdAll(b)
	r.stopOperator()
	r.grow(b, 2*small)
	r.trackers.loggedIn.Store(2 * small)
	return r.plainWrites(b, model, small, rounds)
}

// plainWrites makes the operator's three writes for each of a thousand pods from first, under its account and in its
// order, with a client that does nothing else. model is a held pod. The thousand pods before must have budgets.
func (r *rig) plainWrites(b *testing.B, model *corev1.Pod, first, rounds int) figures {
	held := model.Status.Conditions[slices.IndexFunc(model.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == hold.ConditionHeld })]
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"annotations": model.Annotations}, "status": map[string]any{"conditions": []corev1.PodCondition{held}},
	})
	require.NoError(b, err)

	kubeconfig, err := r.cluster.ServiceAccountKubeconfig(b.Context(), operatorproc.Namespace, operatorproc.ServiceAccount)
	require.NoError(b, err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(b, err)
	config.QPS = -1
	api, err := kubernetes.NewForConfig(config)
	require.NoError(b, err)

	var began time.Time
	var took []float64
	for round := range rounds {
		if round > 0 {
			r.deleteBudgets(b, first)
			time.Sleep(3 * time.Second) // The control plane gets the same rest that settle gives it before the operator's rounds.
		}
		began = time.Now()
		inParallel(b, first, first+small, func(ctx context.Context, i int) error {
			_, err := api.PolicyV1().PodDisruptionBudgets(r.pods[i].Namespace).Create(ctx, hold.Budget(r.pods[i], 0), metav1.CreateOptions{})
			return err
		})
		waitFor(b, "every budget", func() bool { return r.budgetCount() == 2*small })
		took = append(took, time.Since(began).Seconds())
	}
	inParallel(b, first, first+small, func(ctx context.Context, i int) error {
		pod := r.pods[i]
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
	writes, ended := r.settle(b, began)
	return figures{"logins-s": median(took), "written-s": ended.Sub(began).Seconds(), "writes/login": besidesLease(writes) / small}
}
