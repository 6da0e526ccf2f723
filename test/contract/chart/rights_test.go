//go:build configtools

package chart

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// Each case runs the operator with the roles, settings and flags that the chart renders.
func TestEachFeatureWorksOnItsOwnRights(t *testing.T) {
	t.Parallel()
	log.SetLogger(logr.Discard())
	cluster, err := controlplane.Start(t.Context(), controlplane.Options{NoControllerManager: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	require.NoError(t, operatorproc.Install(t.Context(), cluster))
	_, err = cluster.Kubectl(t.Context(), "create", "clusterrole", "sources", "--verb=get,list,watch,patch", "--resource=configmaps")
	require.NoError(t, err)

	for name, exercise := range map[string]func(*testspace.Space){
		"holds": enrollPod, "rollouts": enrollPod, "limited": enrollPod, "machines": launchAndTerminate,
		"heartbeats": func(s *testspace.Space) {
			s.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "beating"}})
			s.Create(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "beating"}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())}})
			s.Apply(`{"apiVersion": "holdfast.dev/v1alpha1", "kind": "HeartbeatPolicy", "metadata": {"name": "p"},
				"spec": {"target": {"apiVersion": "v1", "kind": "ConfigMap"}, "heartbeat": {"lease": {}}, "staleAfter": "3m"}}`)
			s.Kubectl("wait", "--for=condition=Ready", "heartbeatpolicy/p", "--timeout=90s")
		},
		"signals": func(s *testspace.Space) {
			s.Create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "signalled"}})
			s.Apply(`{"apiVersion": "holdfast.dev/v1alpha1", "kind": "Signal", "metadata": {"name": "s"}, "spec": {"schedule": {"cron": "* * * * *", "duration": "1h"},
				"target": {"apiVersion": "v1", "kind": "Node"}, "effect": {"labels": {"a": "b"}, "condition": {"type": "Signalled"}}}}`)
			s.Kubectl("wait", "--for=condition=Signalled", "node/signalled", "--timeout=90s")
			s.Kubectl("delete", "signal/s", "--timeout=90s")
		},
		"mirrors": func(s *testspace.Space) {
			s.Kubectl("create", "configmap", "source", "--from-literal=a=b")
			s.Apply(fmt.Sprintf(`{"apiVersion": "holdfast.dev/v1alpha1", "kind": "StateMirror", "metadata": {"name": "m"},
				"spec": {"sources": [{"apiVersion": "v1", "kind": "ConfigMap", "namespaces": [%[1]q], "fields": [".data"]}], "destination": {"namespace": %[1]q}}}`, s.Namespace))
			s.Eventually("a snapshot", func() bool { return s.Kubectl("get", "statesnapshots", "-o", "name") != "" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := testspace.New(t, cluster)
			values := only(name)
			if name == "limited" {
				values = "watchNamespaces: [" + s.Namespace + "]"
			}
			operator := startAsRendered(s, render(t, values), name)
			exercise(s)
			assert.NotContains(t, operator.Logs(), "is forbidden")
		})
	}
}

// startAsRendered gives the rendered roles to a user of their own, so that no case has another's rights.
func startAsRendered(s *testspace.Space, all manifests, user string) *operatorproc.Operator {
	bind := func(kind, role, namespace string) {
		s.Apply(fmt.Sprintf(`{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "%[1]sBinding", "metadata": {"name": "%[2]s-%[3]s", "namespace": %[4]q},
			"roleRef": {"kind": %[1]q, "name": %[2]q}, "subjects": [{"kind": "User", "name": %[3]q}]}`, kind, role, user, namespace))
	}
	for _, obj := range all {
		if strings.HasSuffix(obj.GetKind(), "Role") && obj.GetName() == "holdfast" {
			obj.SetName(user)
			require.NoError(s, s.API.Create(s.Context(), obj))
			bind(obj.GetKind(), user, obj.GetNamespace())
		}
	}
	if all["ClusterRole holdfast-kinds"] != nil {
		bind("ClusterRole", "sources", "")
	}
	kubeconfig, err := s.Cluster.UserKubeconfig(user)
	require.NoError(s, err)

	rendered := as[appsv1.Deployment](s.T, all, deployment).Spec.Template.Spec.Containers[0].Args
	args := slices.DeleteFunc(slices.Clone(rendered), func(arg string) bool { return !strings.HasPrefix(arg, "--watch-namespaces") })
	if slices.Contains(rendered, "--webhook-bind-address=:9443") {
		address, err := loopback.Reserve()
		require.NoError(s, err)
		s.Cleanup(address.Release)
		free, err := address.FreePorts(1)
		require.NoError(s, err)
		args = append(args, "--webhook-bind-address="+free[0])
	}
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Minute) // The first start builds the binary.
	defer cancel()
	operator, err := operatorproc.Start(ctx, s.Cluster, operatorproc.Options{Settings: all.settingsText(s.T), Kubeconfig: kubeconfig, LeaderElect: true, Args: args})
	require.NoError(s, err)
	s.Cleanup(func() {
		if s.Failed() {
			s.Log(operator.Tail())
		}
		assert.NoError(s, operator.Stop())
	})
	return operator
}

func newPod(name, node string, labels map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: new(int64(0)), Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}
}

func enrollPod(s *testspace.Space) {
	pod := newPod("opted-in", "", map[string]string{"holdfast.dev/protect": "true"})
	s.Create(pod)
	s.Eventually("the pod's enrolment", func() bool { return s.Get(pod.Name, pod) && pod.Labels["holdfast.dev/pod-uid"] != "" })
}

func launchAndTerminate(s *testspace.Space) {
	cloud := fakeprovider.New()
	s.Cleanup(cloud.Close)
	s.Kubectl("-n", namespace, "create", "secret", "generic", "cloud", "--from-literal=token="+cloud.Token)
	s.Apply(fmt.Sprintf(`{"apiVersion": "holdfast.dev/v1alpha1", "kind": "Provider", "metadata": {"name": "cloud"},
		"spec": {"url": %q, "tokenSecretRef": {"name": "cloud", "key": "token"}, "allowedNamespaces": [%[2]q]}}
		{"apiVersion": "holdfast.dev/v1alpha1", "kind": "Machine", "metadata": {"name": "m", "namespace": %[2]q}, "spec": {"providerRef": {"name": "cloud"}}}`, cloud.URL, s.Namespace))
	s.Kubectl("wait", "--for=condition=Launched", "machine/m", "--timeout=90s")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
	node.Spec.ProviderID = s.Kubectl("get", "machine/m", "-o", "jsonpath={.status.providerID}")
	s.Create(node)
	s.Create(newPod("tenant", node.Name, nil))
	s.Eventually("the Node's claim", func() bool { return s.Get(node.Name, node) && len(node.Finalizers) > 0 })
	s.Kubectl("delete", "machine/m", "--timeout=90s")
	assert.False(s, s.Get("tenant", &corev1.Pod{}))
	assert.False(s, s.Get(node.Name, node))
	assert.Zero(s, cloud.Live())
}
