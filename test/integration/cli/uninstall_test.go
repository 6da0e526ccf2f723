package cli

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/uninstall"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/machine/agentaccount"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

const leftovers = `
{apiVersion: v1, kind: Node, metadata: {name: claimed, finalizers: [holdfast.dev/termination, example.com/theirs],
  labels: {holdfast.node-restriction.kubernetes.io/machine-uid: x}, annotations: {holdfast.dev/machine: a/b}},
  spec: {taints: [{key: holdfast.dev/terminating, effect: NoSchedule}, {key: theirs, effect: NoSchedule}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: source, namespace: NS, finalizers: [mirror.holdfast.dev/m, example.com/theirs],
  annotations: {holdfast.dev/marked-for-deletion: "{}", holdfast.dev/exempt: "true"}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: theirs, namespace: NS, finalizers: [mirror.holdfast.dev/m],
  labels: {holdfast.dev/pod-uid: copied}}, spec: {minAvailable: 1}}
---
{apiVersion: v1, kind: Secret, metadata: {name: holdfast-ca, namespace: holdfast-system, labels: {app.kubernetes.io/managed-by: holdfast}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: holdfast-tracker-tls, namespace: holdfast-system}}
---
{apiVersion: holdfast.dev/v1alpha1, kind: HeartbeatPolicy, metadata: {name: p, finalizers: [holdfast.dev/marks], annotations: {holdfast.dev/reap: x}},
  spec: {target: {apiVersion: v1, kind: ConfigMap}, heartbeat: {field: .data.at}, staleAfter: 3m}}
---
{apiVersion: holdfast.dev/v1alpha1, kind: StateMirror, metadata: {name: m, finalizers: [holdfast.dev/source-finalizers]},
  spec: {sources: [{apiVersion: v1, kind: ConfigMap, fields: [.data]}], destination: {namespace: NS}}}
---
{apiVersion: v1, kind: Node, metadata: {name: signalled, labels: {disk: failing},
  annotations: {holdfast.dev/signal-effects: '{"label:disk": {"by": {"s": "failing"}, "was": "sound"}, "taint:sick:NoSchedule": {"by": {"s": ""}}}'}},
  spec: {taints: [{key: sick, effect: NoSchedule}]},
  status: {conditions: [{type: holdfast.dev/HeldBySignal, status: "True", reason: Signal, message: Selected by Signal s}]}}
---
{apiVersion: holdfast.dev/v1alpha1, kind: Signal, metadata: {name: s, finalizers: [holdfast.dev/effects], annotations: {holdfast.dev/poll-requested: x}},
  spec: {schedule: {cron: "@daily", duration: 1h}, target: {apiVersion: v1, kind: Node}, effect: {hold: true}}}
---
{apiVersion: holdfast.dev/v1alpha1, kind: MachineSet, metadata: {name: set, namespace: NS, finalizers: [holdfast.dev/machines]},
  spec: {replicas: 0, template: {spec: {providerRef: {name: idle}}}}}
---
{apiVersion: holdfast.dev/v1alpha1, kind: Provider, metadata: {name: idle, finalizers: [holdfast.dev/required]},
  spec: {url: "https://provider.invalid", tokenSecretRef: {name: x, key: token}}}
`

func TestUninstallAfterADeadOperatorLeavesOnlyWhatIsTheirs(t *testing.T) {
	s := newSite(t)
	pod := s.heldPod()
	s.create(strings.ReplaceAll(leftovers, "NS", s.Namespace))
	s.Kubectl("create", "-f", "../../../config/webhook/configuration.yaml")
	s.setStatus("heartbeatpolicy/p", `{"marksIn": {"apiVersion": "v1", "kind": "ConfigMap"}}`)
	s.setStatus("signal/s", `{"effectsIn": {"apiVersion": "v1", "kind": "Node", "keys": ["label:disk", "taint:sick:NoSchedule"]}}`)
	// One kind is gone, and one is still there under a later version.
	s.setStatus("statemirror/m", `{"finalizersIn": [{"apiVersion": "gone.example.com/v1", "kind": "Gone"},
		{"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget"}, {"apiVersion": "v1", "kind": "ConfigMap"}]}`)
	unmanaged := &v1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "unmanaged", Finalizers: []string{"holdfast.dev/termination"}}}
	s.Create(unmanaged)
	require.NoError(t, agentaccount.Accounts{Client: s.API, Namespace: operatorproc.Namespace}.Ensure(t.Context(), unmanaged))
	s.setLease("crashed", 1)
	dump := func() string {
		return s.Kubectl("get", "-o", "yaml", "pods,pdb,configmaps,nodes,roles,rolebindings,holdfast,validatingwebhookconfigurations") +
			s.Kubectl("-n", operatorproc.Namespace, "get", "-o", "yaml", "serviceaccounts,secrets,leases")
	}

	before := dump()
	_, err := s.uninstall(func(o *uninstall.Options) { o.Namespace = "elsewhere" })
	require.ErrorContains(t, err, "holdfast is installed in holdfast-system, not elsewhere")
	planned, err := s.uninstall(func(o *uninstall.Options) { o.DryRun, o.Client = true, s.API })
	require.NoError(t, err)
	require.Equal(t, before, dump())
	require.EqualValues(t, 2, s.replicas())

	// A kind that we may not touch holds up only the resources that record it.
	first, err := s.uninstall()
	require.ErrorContains(t, err, `cannot list resource "configmaps"`)
	assert.Contains(t, dump(), "holdfast.dev/source-finalizers")
	s.Kubectl("create", "clusterrole", "sources", "--verb=get,list,patch", "--resource=configmaps,poddisruptionbudgets")
	s.Kubectl("create", "clusterrolebinding", "sources", "--clusterrole=sources", "--user="+hookUser)
	s.awaitRight("list", "configmaps")
	second, err := s.uninstall()
	require.NoError(t, err)
	assert.ElementsMatch(t, planned, append(first, second...))
	assert.EqualValues(t, 0, s.replicas())

	after := dump()
	assertEveryKeyIsRemoved(t, before, strings.Replace(after, hold.LabelPodUID+": copied", "", 1))
	for _, ours := range []string{"holdfast-agent-", "holdfast-ca", "eviction.holdfast.dev", "mirror.holdfast.dev/m", "holdfast-busy-", "crashed", "key: sick"} {
		assert.Contains(t, before, ours)
		assert.NotContains(t, after, ours)
	}
	for _, theirs := range []string{"disk: sound", "key: theirs", "name: theirs", "holdfast.dev/exempt", "holdfast-tracker-tls", "name: unmanaged", "name: idle", "name: set"} {
		assert.Contains(t, after, theirs)
	}
	assert.Equal(t, 2, strings.Count(after, "example.com/theirs"))
	var live corev1.Pod
	require.True(t, s.Get(pod.Name, &live))
	assert.Equal(t, pod.Labels, live.Labels)
	assert.Equal(t, pod.Annotations, live.Annotations)
	assert.Empty(t, live.Status.Conditions)

	again, err := s.uninstall()
	require.NoError(t, err)
	assert.Empty(t, again)
	s.Kubectl("delete", "heartbeatpolicy/p", "statemirror/m", "signal/s") // They match the ConfigMaps of other tests.
}

func TestUninstallRefusesWhileThereMayBeAnInstance(t *testing.T) {
	s := newSite(t)
	s.heldPod()
	s.machine("launching")
	s.machine("running")
	s.setStatus("machine/running", `{"instanceID": "i-1"}`)
	s.machine("ended")
	s.setStatus("machine/ended", `{"instanceID": "i-2", "conditions": [{"type": "InstanceDeleted", "status": "True"}]}`)
	provider := &v1alpha1.Provider{ObjectMeta: metav1.ObjectMeta{Name: "cloud"}, Spec: v1alpha1.ProviderSpec{
		URL: "https://provider.invalid", TokenSecretRef: v1alpha1.SecretKeyReference{Name: "x", Key: "token"},
	}}
	s.createTemporary(provider)
	s.setStatus("provider/cloud", `{"machines": 0, "instances": 3, "orphans": 3}`)

	changes, err := s.uninstall()
	require.ErrorContains(t, err, "/launching may have an instance")
	require.ErrorContains(t, err, "/running has instance i-1")
	require.ErrorContains(t, err, "Provider cloud reports instances: 3")
	assert.NotContains(t, err.Error(), "/ended")
	assert.Empty(t, changes)

	_, err = s.uninstall(func(o *uninstall.Options) { o.WatchNamespaces = []string{s.Namespace} })
	require.ErrorContains(t, err, "/running has instance i-1", "--watch-namespaces must not be a way around the refusal")
}

func TestUninstallRestartsAnOperatorThatLaunchedAMachineWhileStopping(t *testing.T) {
	s := newSite(t)
	s.heldPod()
	_, err := s.uninstall(func(o *uninstall.Options) {
		o.Report = func(change string) {
			if strings.HasSuffix(change, " to 0") {
				s.machine("late")
			}
		}
	})
	require.ErrorContains(t, err, "/late may have an instance")
	assert.EqualValues(t, 2, s.replicas())
	assert.NotEmpty(t, s.Kubectl("get", "pdb", "-o", "name"))
}

func TestUninstallRemovesNothingWhileTheOperatorRuns(t *testing.T) {
	s := newSite(t)
	s.heldPod()
	refused := func(cause string) {
		s.Eventually("a refusal that names "+cause, func() bool {
			_, err := s.uninstall(func(o *uninstall.Options) { o.StopTimeout = 300 * time.Millisecond })
			require.ErrorContains(t, err, "has not stopped")
			return strings.Contains(err.Error(), cause) // A slow API server may not have answered in time.
		})
		assert.EqualValues(t, 2, s.replicas())
		assert.NotEmpty(t, s.Kubectl("get", "pdb", "-o", "name"))
	}

	standby := newPod("standby", map[string]string{"app.kubernetes.io/name": "holdfast"})
	standby.Namespace, standby.Spec.ServiceAccountName = operatorproc.Namespace, operatorproc.ServiceAccount
	require.NoError(t, s.API.Create(t.Context(), standby))
	refused("pod holdfast-system/standby")
	require.NoError(t, s.API.Delete(t.Context(), standby))

	s.setLease("laptop", 3600)
	refused("laptop holds Lease")
	s.setLease("", 3600)
	_, err := s.uninstall()
	require.NoError(t, err)
	assert.Empty(t, s.Kubectl("get", "pdb", "-o", "name"))
}

func TestUninstallNoticesAWriterThatHoldsNoLease(t *testing.T) {
	s := newSite(t)
	pod := s.heldPod()
	_, err := s.uninstall(func(o *uninstall.Options) {
		o.Report = func(change string) {
			if strings.HasPrefix(change, "delete PodDisruptionBudget "+s.Namespace) {
				s.Create(hold.Budget(pod, 0))
			}
		}
	})
	require.ErrorContains(t, err, "something keeps putting back")
}

func TestLimitedUninstallTouchesOnlyItsNamespaces(t *testing.T) {
	ours, other := newSite(t), newSite(t)
	ours.heldPod()
	other.heldPod()
	_, err := ours.uninstall(func(o *uninstall.Options) {
		o.WatchNamespaces, o.Client = []string{ours.Namespace}, limitedRights{o.Client}
	})
	require.NoError(t, err)
	assert.Empty(t, ours.Kubectl("get", "pdb,pods", "-l", hold.LabelPodUID, "-o", "name"))
	assert.Len(t, strings.Fields(other.Kubectl("get", "pdb,pods", "-l", hold.LabelPodUID, "-o", "name")), 2)
}

// limitedRights may not list our own kinds, like the hook of a limited install.
type limitedRights struct{ client.Client }

func (c limitedRights) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if gvk, err := c.GroupVersionKindFor(list); err == nil && gvk.Group == v1alpha1.GroupVersion.Group {
		return apierrors.NewForbidden(schema.GroupResource{Group: gvk.Group}, "", nil)
	}
	return c.Client.List(ctx, list, options...)
}

// heldPod makes a pod with all that a hold writes, and returns it as it was before.
func (s *site) heldPod() *corev1.Pod {
	pod := newPod("busy", map[string]string{hold.LabelProtect: "true"})
	pod.Annotations = map[string]string{corev1.PodDeletionCost: "7", hold.AnnotationIdleTimeout: "2h"}
	s.Create(pod)
	s.Create(hold.Budget(pod, 0))
	patch := podstatus.NewPatch(pod)
	patch.Label(hold.LabelPodUID, new(string(pod.UID)))
	patch.Annotation(hold.AnnotationReport, new("{}"))
	patch.Annotation(hold.AnnotationVisits, new("[]"))
	hold.SetHints(patch, pod, hold.Hints{Autoscalers: true})
	hold.SetInherited(patch, pod, hold.Membership{Parents: hold.Parents{Workload: &pod.ObjectMeta}})
	for _, kind := range []corev1.PodConditionType{
		hold.ConditionHeld, hold.ConditionUnreachable, hold.ConditionDrain, hold.ConditionRemoval, hold.ConditionWarned, hold.ConditionCancelled, hold.ConditionMaxHold,
		hold.ConditionDelete, hold.ConditionNotified, hold.ConditionExtended, hold.ConditionManual, hold.ConditionIdle, hold.ConditionUpdatePending,
	} {
		patch.SetCondition(corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue})
	}
	require.NoError(s, patch.Apply(s.Context(), s.API))
	return pod
}

func newPod(name string, labels map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}
}

func (s *site) machine(name string) {
	s.createTemporary(&v1alpha1.Machine{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.MachineSpec{ProviderRef: &v1alpha1.ProviderReference{Name: "cloud"}},
	})
}

func (s *site) setLease(holder string, seconds int32) {
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: operatorproc.Namespace, Name: "holdfast"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: &seconds},
	}
	require.NoError(s, client.IgnoreNotFound(s.API.Delete(s.Context(), lease)))
	require.NoError(s, s.API.Create(s.Context(), lease))
}
