package machines

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// site is a namespace, and a Provider of the same name.
type site struct {
	*testspace.Space
	cloud *fakeprovider.Provider
}

func parallelSite(t *testing.T) *site {
	t.Parallel()
	return newSite(t)
}

func newSite(t *testing.T) *site {
	s := &site{Space: testspace.New(t, cluster), cloud: fakeprovider.New()}
	t.Cleanup(s.cloud.Close)
	s.addProvider(s.cloud.URL, s.cloud.Token)
	return s
}

func (s *site) addProvider(url, token string) {
	require.NoError(s, s.API.Create(s.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: operatorproc.Namespace, Name: s.Namespace}, StringData: map[string]string{"token": token},
	}))
	s.Create(&v1alpha1.Provider{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Spec: v1alpha1.ProviderSpec{
		URL: url, TokenSecretRef: v1alpha1.SecretKeyReference{Name: s.Namespace, Key: "token"}, AllowedNamespaces: []string{s.Namespace},
	}})
	s.Cleanup(func() {
		if s.Failed() {
			s.Log(cluster.Kubectl(context.Background(), "-n", s.Namespace, "get", "machinesets,machines", "-o",
				`jsonpath={range .items[*]}{.metadata.name} {.status}{"\n"}{end}`))
		}
	})
	s.awaitProvider("Ready", "Listed")
}

func (s *site) spec() v1alpha1.MachineSpec {
	return v1alpha1.MachineSpec{ProviderRef: &v1alpha1.ProviderReference{Name: s.Namespace}}
}

func (s *site) addMachine(name string, spec v1alpha1.MachineSpec) *v1alpha1.Machine {
	m := &v1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	s.Create(m)
	return m
}

func (s *site) launch(name string, spec v1alpha1.MachineSpec) *v1alpha1.Machine {
	s.Helper()
	s.addMachine(name, spec)
	return s.await(name, "Launched", "Launched")
}

func (s *site) addSet(name string, replicas int32, spec v1alpha1.MachineSpec) *v1alpha1.MachineSet {
	set := &v1alpha1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.MachineSetSpec{Replicas: &replicas, Template: v1alpha1.MachineTemplate{Spec: spec}}}
	s.Create(set)
	return set
}

func (s *site) remove(obj client.Object, options ...client.DeleteOption) {
	s.Helper()
	require.NoError(s, s.API.Delete(s.Context(), obj, options...))
}

// machine fails the test if there is none.
func (s *site) machine(name string) *v1alpha1.Machine {
	s.Helper()
	m := &v1alpha1.Machine{}
	require.True(s, s.Get(name, m), "Machine %s is gone", name)
	return m
}

func (s *site) machines() []v1alpha1.Machine { return s.machinesIn(s.API) }

func (s *site) machinesIn(from client.Reader) []v1alpha1.Machine {
	var list v1alpha1.MachineList
	require.NoError(s, from.List(s.Context(), &list, client.InNamespace(s.Namespace)))
	return list.Items
}

// until polls the informers. They may be behind, so the API server has to agree before the wait ends.
func (s *site) until(what string, done func(from client.Reader) bool) {
	s.Helper()
	s.Eventually(what, func() bool { return done(informers) && done(s.API) })
}

// read reports whether the object exists.
func (s *site) read(from client.Reader, key client.ObjectKey, into client.Object) bool {
	s.Helper()
	err := from.Get(s.Context(), key, into)
	require.NoError(s, client.IgnoreNotFound(err))
	return err == nil
}

func (s *site) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.Namespace, Name: name}
}

// awaitLaunched waits until there are exactly n Machines, all launched and none of them one of those.
func (s *site) awaitLaunched(n int, those ...string) (names []string) {
	s.Helper()
	s.until(fmt.Sprintf("%d launched Machines, without %v", n, those), func(from client.Reader) bool {
		all := s.machinesIn(from)
		names = nil
		for _, m := range all {
			if m.Is("Launched") && m.DeletionTimestamp == nil && !slices.Contains(those, m.Name) {
				names = append(names, m.Name)
			}
		}
		return len(all) == n && len(names) == n
	})
	return names
}

func (s *site) await(name, condition, reason string) (m *v1alpha1.Machine) {
	s.Helper()
	s.until(fmt.Sprintf("%s of %s to be %s", condition, name, reason), func(from client.Reader) bool {
		m = &v1alpha1.Machine{}
		return s.read(from, s.key(name), m) && m.Condition(condition) != nil && m.Condition(condition).Reason == reason
	})
	return m
}

func (s *site) awaitSet(name, condition, reason string) (set *v1alpha1.MachineSet) {
	s.Helper()
	s.until(fmt.Sprintf("%s of set %s to be %s", condition, name, reason), func(from client.Reader) bool {
		set = &v1alpha1.MachineSet{}
		return s.read(from, s.key(name), set) && current(set, set.Status.Conditions, condition, reason)
	})
	return set
}

func (s *site) awaitProvider(condition, reason string) (p *v1alpha1.Provider) {
	s.Helper()
	s.until(fmt.Sprintf("%s of the Provider to be %s", condition, reason), func(from client.Reader) bool {
		p = &v1alpha1.Provider{}
		return s.read(from, client.ObjectKey{Name: s.Namespace}, p) && current(p, p.Status.Conditions, condition, reason)
	})
	return p
}

func current(obj client.Object, conditions []metav1.Condition, kind, reason string) bool {
	c := meta.FindStatusCondition(conditions, kind)
	return c != nil && c.Reason == reason && c.ObservedGeneration == obj.GetGeneration()
}

// across asserts that invariant holds until the provider has had n more calls of one kind.
func (s *site) across(n int, op fakeprovider.Op, what string, invariant func() bool) {
	s.Helper()
	until := s.cloud.Calls(op) + n
	s.Eventually(fmt.Sprintf("%d more calls of %s", n, op), func() bool {
		done := s.cloud.Calls(op) >= until
		require.True(s, invariant(), what)
		return done
	})
}

func (s *site) exists(obj client.Object) bool {
	s.Helper()
	return s.read(s.API, client.ObjectKeyFromObject(obj), obj.DeepCopyObject().(client.Object))
}

func (s *site) awaitGone(objects ...client.Object) {
	s.Helper()
	for _, obj := range objects {
		s.until(fmt.Sprintf("%T %s to go", obj, obj.GetName()), func(from client.Reader) bool {
			return !s.read(from, client.ObjectKeyFromObject(obj), obj.DeepCopyObject().(client.Object))
		})
	}
}

func account(m *v1alpha1.Machine) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: operatorproc.Namespace, Name: agentapi.AccountName(string(m.UID))}}
}

func (s *site) editStatus(ctx context.Context, name string, edit func(*v1alpha1.Machine)) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 100, Duration: 10 * time.Millisecond}, func() error {
		m := &v1alpha1.Machine{}
		if err := s.API.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, m); err != nil {
			return err
		}
		edit(m)
		return s.API.Status().Update(ctx, m)
	})
}

// saying plays an agent. A condition is True, or False if written as !Type.
func saying(conditions ...string) func(*v1alpha1.Machine) {
	return func(m *v1alpha1.Machine) {
		now := v1alpha1.Timestamp(time.Now().UTC().Format(time.RFC3339Nano))
		for _, word := range conditions {
			c := v1alpha1.MachineCondition{Type: strings.TrimPrefix(word, "!"), Status: metav1.ConditionTrue, LastHeartbeatTime: now}
			if c.Type != word {
				c.Status = metav1.ConditionFalse
			}
			m.Status.Conditions = append(slices.DeleteFunc(m.Status.Conditions, func(old v1alpha1.MachineCondition) bool { return old.Type == c.Type }), c)
		}
	}
}

func (s *site) report(name string, conditions ...string) {
	s.Helper()
	require.NoError(s, s.editStatus(s.Context(), name, saying(conditions...)))
}

// beat reports AgentReady until it is stopped.
func (s *site) beat(name string) (stop func()) {
	s.report(name, "AgentReady")
	ctx, cancel := context.WithCancel(s.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := s.editStatus(ctx, name, saying("AgentReady")); ctx.Err() == nil {
				assert.NoError(s, err)
			}
		}, time.Second)
	}()
	stop = func() { cancel(); <-done }
	s.Cleanup(stop)
	return stop
}

// addNode registers a Node with no kubelet.
func (s *site) addNode(name, providerID string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace + "-" + name}, Spec: corev1.NodeSpec{ProviderID: providerID}}
	s.Create(node)
	return node
}

// newPod returns a pod that no kubelet runs. With a grace period, only site.finish ends its deletion.
func newPod(name string, node string, grace int64) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}, Spec: corev1.PodSpec{
		NodeName: node, TerminationGracePeriodSeconds: &grace, Containers: []corev1.Container{{Name: "app", Image: "app"}},
	}}
}
