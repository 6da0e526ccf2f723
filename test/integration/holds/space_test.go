package holds

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

type text = map[string]string

// space is one test's namespace, which is emptied when the test ends.
type space struct{ *testspace.Space }

func newSpace(t *testing.T) *space {
	t.Helper()
	s := &space{testspace.New(t, cluster)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Kubectl(context.Background(), "-n", s.Namespace, "get", "pods,pdb,sts"))
			for line := range strings.Lines(operator.Logs()) {
				if strings.Contains(line, s.Namespace) {
					t.Log(strings.TrimSpace(line))
				}
			}
		}
		s.empty()
	})
	return s
}

// runTogether runs the cases in parallel, each in a space of its own.
func runTogether(t *testing.T, cases map[string]func(*testing.T, *space)) {
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, newSpace(t))
		})
	}
}

// empty removes the pods and what would recreate them. Deleting the namespace would take several seconds
// longer, and cost the API server two requests for every kind that it has.
func (s *space) empty() {
	ctx, inside := context.Background(), client.InNamespace(s.Namespace)
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}, &batchv1.Job{}} {
		require.NoError(s, api.DeleteAllOf(ctx, kind, inside, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
	require.NoError(s, api.DeleteAllOf(ctx, &corev1.Pod{}, inside, client.GracePeriodSeconds(0))) // Some may be held against deletes.
	s.Eventually("the pods to go", func() bool {
		var pods corev1.PodList
		require.NoError(s, api.List(ctx, &pods, inside))
		return len(pods.Items) == 0
	})
}

func parallelSpace(t *testing.T) *space {
	t.Helper()
	t.Parallel()
	withSettings(t, fastPolls)
	return newSpace(t)
}

// throughPolls asserts that invariant holds while op finishes three more sweeps.
func (s *space) throughPolls(op *operatorproc.Operator, what string, invariant func() bool) {
	s.Helper()
	sweeps := map[float64]bool{}
	s.Eventually("more sweeps", func() bool {
		require.True(s, invariant(), what)
		sweeps[s.metric(op, "holdfast_watcher_last_sweep_timestamp_seconds", `watcher="tty"`).Sum()] = true
		return len(sweeps) > 3
	})
}

func (s *space) metric(op *operatorproc.Operator, name string, labels ...string) operatorproc.Metrics {
	s.Helper()
	all, err := op.Metrics(s.Context())
	require.NoError(s, err)
	return all.Select(name, labels...)
}

func (s *space) label() string { return fmt.Sprintf("namespace=%q", s.Namespace) }

func (s *space) annotate(obj client.Object, key, value string) {
	s.Helper()
	s.Patch(obj, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, key, value))
}

// pod returns the named pod as it is now, or an empty one.
func (s *space) pod(name string) *corev1.Pod {
	s.Helper()
	pod := &corev1.Pod{}
	s.Get(name, pod)
	return pod
}

func (s *space) pods() []corev1.Pod {
	s.Helper()
	var list corev1.PodList
	require.NoError(s, api.List(s.Context(), &list, client.InNamespace(s.Namespace)))
	return list.Items
}

func (s *space) readyPod(name string) (pod *corev1.Pod) {
	s.Helper()
	s.Eventually(name+" to be ready", func() bool {
		pod = s.pod(name)
		return podstatus.IsTrue(pod, corev1.PodReady)
	})
	return pod
}

func (s *space) login(pod *corev1.Pod) *simnode.Session {
	s.Helper()
	session, err := node.Login(pod)
	require.NoError(s, err)
	return session
}

// heldPod makes an opted-in pod, logs in to it and waits for the hold.
func (s *space) heldPod(name string) (*corev1.Pod, *simnode.Session) {
	s.Helper()
	s.Create(protectedPod(name))
	pod := s.readyPod(name)
	session := s.login(pod)
	s.awaitHeld(pod)
	return pod, session
}

// budgets returns those that select pod, whoever made them.
func (s *space) budgets(pod *corev1.Pod) []policyv1.PodDisruptionBudget {
	s.Helper()
	var list policyv1.PodDisruptionBudgetList
	require.NoError(s, api.List(s.Context(), &list, client.InNamespace(s.Namespace)))
	selected := pod.DeepCopy()
	metav1.SetMetaDataLabel(&selected.ObjectMeta, hold.LabelPodUID, string(pod.UID))
	return slices.DeleteFunc(list.Items, func(b policyv1.PodDisruptionBudget) bool { return !hold.Selects(&b, selected) })
}

func (s *space) held(pod *corev1.Pod) bool {
	s.Helper()
	return podstatus.IsTrue(s.pod(pod.Name), hold.ConditionHeld)
}

func (s *space) awaitHeld(pod *corev1.Pod) {
	s.Helper()
	s.Eventually(pod.Name+" to be held", func() bool { return s.held(pod) })
}

func (s *space) awaitFree(pod *corev1.Pod) {
	s.Helper()
	s.Eventually(pod.Name+" to be free", func() bool { return !s.held(pod) && len(s.budgets(pod)) == 0 })
}

// evict sends one eviction and returns its HTTP status.
func (s *space) evict(pod *corev1.Pod, options metav1.DeleteOptions) (int, error) {
	var status int
	err := cluster.Clientset.CoreV1().RESTClient().Post().Namespace(s.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(&policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: s.Namespace, Name: pod.Name},
		DeleteOptions: &options,
	}).Do(s.Context()).StatusCode(&status).Error()
	return status, err
}

func (s *space) assertEviction(pod *corev1.Pod, want int) {
	s.Helper()
	status, err := s.evict(pod, metav1.DeleteOptions{})
	assert.Equal(s, want, status, "eviction of %s: %v", pod.Name, err)
}

// assertBudgetRefuses waits for the controller manager first, since a budget with no status refuses anything.
func (s *space) assertBudgetRefuses(pod *corev1.Pod, healthy int32) {
	s.Helper()
	s.Eventually("the budget's status", func() bool {
		budgets := s.budgets(pod)
		return len(budgets) == 1 && budgets[0].Status.ExpectedPods == 1 && budgets[0].Status.CurrentHealthy == healthy &&
			budgets[0].Status.ObservedGeneration == budgets[0].Generation
	})
	assert.Zero(s, s.budgets(pod)[0].Status.DisruptionsAllowed)
	s.assertEviction(pod, 429)
}

func (s *space) events(about, reason string) (notes []string) {
	s.Helper()
	var list eventsv1.EventList
	require.NoError(s, api.List(s.Context(), &list, client.InNamespace(s.Namespace)))
	for _, event := range list.Items {
		if event.Regarding.Name == about && event.Reason == reason {
			notes = append(notes, event.Note)
		}
	}
	return notes
}
