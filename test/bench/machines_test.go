package bench

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

// BenchmarkMachines scales a set from zero to 500 launched Machines and back, with the default settings,
// an instant provider and no agents. Writes are the operator's, Events and refused ones included. The
// garbage collector runs meanwhile, and what it has to delete is reported apart.
func BenchmarkMachines(b *testing.B) {
	const size = 500
	log.SetLogger(logr.Discard())
	ctx := b.Context()
	cluster, err := controlplane.Start(ctx, controlplane.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, cluster.Stop()) })
	cloud := fakeprovider.New()
	b.Cleanup(cloud.Close)
	operator := startOperator(b, cluster, operatorproc.Options{})

	known := runtime.NewScheme()
	require.NoError(b, scheme.AddToScheme(known))
	require.NoError(b, v1alpha1.AddToScheme(known))
	api, err := client.New(cluster.Config, client.Options{Scheme: known})
	require.NoError(b, err)
	provider := &v1alpha1.Provider{ObjectMeta: metav1.ObjectMeta{Name: "instant"}, Spec: v1alpha1.ProviderSpec{
		URL: cloud.URL, TokenSecretRef: v1alpha1.SecretKeyReference{Name: "instant", Key: "token"}, AllowedNamespaces: []string{"default"},
	}}
	set := &v1alpha1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "fleet"}, Spec: v1alpha1.MachineSetSpec{Replicas: new(int32(0))}}
	set.Spec.Template.Spec.ProviderRef = &v1alpha1.ProviderReference{Name: provider.Name}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: operatorproc.Namespace, Name: "instant"}, StringData: map[string]string{"token": cloud.Token}}
	for _, obj := range []client.Object{secret, provider, set} {
		require.NoError(b, api.Create(ctx, obj))
	}

	await := func(what string, done func() bool) {
		for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
			require.True(b, time.Now().Before(deadline), "gave up waiting for %s", what)
		}
	}
	machines := func() []v1alpha1.Machine {
		var list v1alpha1.MachineList
		require.NoError(b, api.List(ctx, &list))
		return list.Items
	}
	grants := func() int {
		var roles rbacv1.RoleList
		var bindings rbacv1.RoleBindingList
		ours := client.MatchingLabels{"app.kubernetes.io/managed-by": "holdfast"}
		require.NoError(b, api.List(ctx, &roles, ours))
		require.NoError(b, api.List(ctx, &bindings, ours))
		return len(roles.Items) + len(bindings.Items)
	}
	writes := func() float64 {
		metrics, err := operator.Metrics(ctx)
		require.NoError(b, err)
		return metrics.Select("rest_client_requests_total").Sum() - metrics.Select("rest_client_requests_total", `method="GET"`).Sum()
	}
	scale := func(name string, replicas int, done func() bool) {
		began, before := time.Now(), writes()
		require.NoError(b, api.Patch(ctx, set, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"replicas": `+strconv.Itoa(replicas)+`}}`))))
		await(name, func() bool { return cloud.Live() == replicas && done() })
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
		time.Sleep(2 * time.Second) // Events are sent in the background.
		b.ReportMetric((writes()-before)/size, name+"-writes/machine")
	}
	await("the Provider", func() bool {
		require.NoError(b, api.Get(ctx, client.ObjectKeyFromObject(provider), provider))
		return len(provider.Finalizers) > 0
	})

	for b.Loop() {
		launches, others := cloud.TotalLaunches(), grants()
		scale("up", size, func() bool {
			return !slices.ContainsFunc(machines(), func(m v1alpha1.Machine) bool { return !m.Is("Launched") })
		})
		b.ReportMetric(float64(grants()-others)/size, "gc-deletes/machine")
		scale("down", 0, func() bool { return len(machines()) == 0 })
		await("garbage collection", func() bool { return grants() == others })
		require.Equal(b, size, cloud.TotalLaunches()-launches)
	}
}
