//go:build configtools

package chart

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-operator/holdfast/internal/settings"
)

const (
	deployment = "Deployment " + namespace + "/holdfast"
	hookJob    = "Job " + namespace + "/holdfast-uninstall"
	webhooks   = "ValidatingWebhookConfiguration holdfast"
	withHook   = "forceUninstallHook: true"
	// withWakes is a user's kustomization, as seen from config.
	withWakes = "../test/contract/chart/testdata/wake"
)

func TestChartRendersWhatKustomizeDoes(t *testing.T) {
	for values, folders := range map[string][]string{
		"{}":                           {"default"},
		"nodeTracker: {enabled: true}": {"node-tracker"},
		"certManager: {enabled: true}": {"cert-manager"},
		"{nodeTracker: {enabled: true}, wake: {enabled: true}}":                           {withWakes},
		"{serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}}":              {"default", "monitoring"},
		"networkPolicy: {enabled: true, apiServer: [{ipBlock: {cidr: API_SERVER_CIDR}}]}": {"default", "network-policy"},
	} {
		t.Run(strings.Join(folders, "+"), func(t *testing.T) {
			t.Parallel()
			want, got := kustomize(t, folders...), render(t, values)
			delete(want, "Namespace "+namespace)
			require.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)))
			assert.Empty(t, want.permissions(t, "holdfast").SymmetricDifference(got.permissions(t, "holdfast")), "mend config/chart/files/permissions.yaml")
			assert.Equal(t, want.settings(t), got.settings(t))
			for key, obj := range got {
				switch key {
				case "ClusterRole holdfast", "Role " + namespace + "/holdfast", configMap:
					continue
				}
				if obj.GetKind() == "CustomResourceDefinition" {
					assert.Equal(t, "keep", obj.GetAnnotations()["helm.sh/resource-policy"], key)
					unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", "helm.sh/resource-policy")
				}
				assert.Equal(t, want[key].Object, obj.Object, "%s differs: run make generate", key)
			}
		})
	}
}

func TestTheNetworkPolicyNamesEveryPortOfTheOperator(t *testing.T) {
	t.Parallel()
	all := kustomize(t, withWakes, "network-policy")
	policy, pod := as[networkingv1.NetworkPolicy](t, all, "NetworkPolicy "+namespace+"/holdfast"), as[appsv1.Deployment](t, all, deployment).Spec.Template
	assert.Subset(t, pod.Labels, policy.Spec.PodSelector.MatchLabels)
	want, limited := map[string]bool{}, map[string]bool{}
	for _, port := range pod.Spec.Containers[0].Ports {
		want[port.Name] = port.ContainerPort == 9443
	}
	for _, rule := range policy.Spec.Ingress {
		for _, port := range rule.Ports {
			limited[port.Port.String()] = len(rule.From) > 0
		}
	}
	assert.Equal(t, want, limited)
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for values, cause := range map[string]string{
		"networkPolicy: {enabled: true}":                    "networkPolicy.apiServer",
		"networkPolicy: {apiServer: [{cidr: 10.0.0.0/28}]}": "cidr",
		"replica: 3":                                                                          "replica",
		"features: {hold: false}":                                                             "hold",
		"features: {holds: 'no'}":                                                             "holds",
		"settings: {holds: {idleTimout: 1h}}":                                                 "idleTimout",
		"settings: {watchers: {tty: {interval: 5}}}":                                          "interval",
		"watchNamespaces: ['a,b']":                                                            "watchNamespaces",
		"{watchNamespaces: [a], settings: {features: {machines: true}}}":                      "settings.features.machines",
		"{features: {holds: false}, certManager: {enabled: true}}":                            "certManager.enabled",
		"{features: {holds: false}, nodeTracker: {enabled: true}}":                            "nodeTracker.enabled",
		"{features: {mirrors: false}, settings: {features: {mirrors: 'On'}}}":                 "settings.features.mirrors",
		"settings: {features: all}":                                                           "settings.features",
		"settings: {machines: {apiServer: 'https://a.example/%zz'}}":                          "invalid URL escape",
		"settings: {holds: {optionalEvictors: [" + strings.Repeat("a", 256<<10) + "]}}":       "256 KiB",
		"ports: {webhook: 443}":                                                               "webhook",
		"ports: {webhook: 8443}":                                                              "ports.metrics and ports.webhook are both 8443",
		"{hostNetwork: true, networkPolicy: {enabled: true, apiServer: [{podSelector: {}}]}}": "would protect nothing with hostNetwork",
	} {
		_, err := template(t, values)
		assert.ErrorContains(t, err, cause, "%.100s", values)
	}
}

func TestValuesReachThePods(t *testing.T) {
	t.Parallel()
	text, err := template(t, `
image: {repository: registry.example/holdfast, tag: "1.0"}
imagePullSecrets: [{name: pull}]
replicas: 3
resources: {limits: {memory: 1Gi}}
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
priorityClassName: high
nodeTracker: {enabled: true}
certManager: {enabled: true}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true}
forceUninstallHook: true
`, "-n", "ops")
	require.NoError(t, err)
	assert.NotContains(t, text, namespace)
	all := parse(t, text)
	operator, hook := as[appsv1.Deployment](t, all, "Deployment ops/holdfast"), as[batchv1.Job](t, all, "Job ops/holdfast-uninstall")
	tracker := as[appsv1.DaemonSet](t, all, "DaemonSet ops/holdfast-tracker").Spec.Template.Spec
	assert.EqualValues(t, 3, *operator.Spec.Replicas)
	assert.Equal(t, "prometheus", all["ServiceMonitor ops/holdfast"].GetLabels()["release"])
	assert.Contains(t, hook.Spec.Template.Spec.Containers[0].Args, "--operator-namespace=ops")
	for _, pod := range []corev1.PodSpec{operator.Spec.Template.Spec, hook.Spec.Template.Spec, tracker} {
		assert.Equal(t, "registry.example/holdfast:1.0", pod.Containers[0].Image)
		assert.Equal(t, "pull", pod.ImagePullSecrets[0].Name)
		if !pod.HostPID {
			assert.Equal(t, "1Gi", pod.Containers[0].Resources.Limits.Memory().String())
			assert.Equal(t, "system", pod.NodeSelector["pool"])
			assert.Equal(t, "system", pod.Tolerations[0].Key)
			assert.Equal(t, "high", pod.PriorityClassName)
		}
	}
}

// only returns the values that turn every other feature off.
func only(feature string) string {
	return "features: {" + strings.Replace("holds: false, rollouts: false, heartbeats: false, machines: false, mirrors: false, signals: false", feature+": false", feature+": true", 1) + "}"
}

func TestFeatureThatIsOffGetsNothing(t *testing.T) {
	t.Parallel()
	// Permissions and manifests, each with the features that have it.
	users := map[string][]string{
		"* create poddisruptionbudgets.policy":       {"holds"},
		"* watch pods":                               {"holds", "rollouts", "signals"},
		"* patch pods/status":                        {"holds", "rollouts", "signals"},
		"* patch statefulsets/status.apps":           {"rollouts"},
		"* create pods/eviction":                     {"rollouts", "machines"},
		"* delete pods":                              {"holds", "machines"},
		"* watch nodes":                              {"holds", "machines", "signals"},
		"* patch nodes/status":                       {"signals"},
		"* delete nodes":                             {"machines"},
		"* create roles.rbac.authorization.k8s.io":   {"machines"},
		"* watch heartbeatpolicies.holdfast.dev":     {"heartbeats"},
		"* delete statesnapshots.holdfast.dev":       {"mirrors"},
		namespace + " get secrets":                   {"machines", "mirrors", "signals"},
		webhooks:                                     {"holds"},
		"ValidatingAdmissionPolicy holdfast-agent":   {"machines"},
		"ValidatingAdmissionPolicy holdfast-nesting": {"machines"},
		"ClusterRoleBinding holdfast-kinds":          {"heartbeats", "mirrors", "signals"},
	}
	for feature, want := range map[string]settings.Features{
		"holds": {Holds: true}, "rollouts": {Rollouts: true}, "heartbeats": {Heartbeats: true}, "machines": {Machines: true}, "mirrors": {Mirrors: true},
		"signals": {Signals: true},
	} {
		all := render(t, only(feature))
		assert.Equal(t, want, all.settings(t).Features)
		has := all.permissions(t, "holdfast").Union(sets.KeySet(all))
		for thing, features := range users {
			assert.Equal(t, slices.Contains(features, feature), has.Has(thing), "%s with only %s", thing, feature)
		}
	}
}

func TestLimitedInstallHasFewClusterWideRights(t *testing.T) {
	t.Parallel()
	all := render(t, "watchNamespaces: [a, "+namespace+"]\n"+withHook)
	wide := func(role string) []string {
		return slices.DeleteFunc(sets.List(all.permissions(t, role)), func(p string) bool { return p[0] != '*' })
	}
	const own = " validatingwebhookconfigurations.admissionregistration.k8s.io holdfast"
	assert.ElementsMatch(t, []string{
		"* get nodes", "* list nodes", "* watch nodes", "* get namespaces", "* list namespaces", "* watch namespaces",
		"* create tokenreviews.authentication.k8s.io", "* create subjectaccessreviews.authorization.k8s.io",
		"* get" + own, "* list" + own, "* watch" + own, "* patch" + own,
	}, wide("holdfast"))
	assert.ElementsMatch(t, []string{"* get" + own, "* delete" + own}, wide("holdfast-uninstall"))
	assert.Contains(t, all.permissions(t, "holdfast"), "a create poddisruptionbudgets.policy")
	assert.ElementsMatch(t, []string{"default create events.events.k8s.io", "default patch events.events.k8s.io"},
		slices.DeleteFunc(sets.List(all.permissions(t, "holdfast")), func(p string) bool { return !strings.HasPrefix(p, "default ") }))
	for _, webhook := range as[registrationv1.ValidatingWebhookConfiguration](t, all, webhooks).Webhooks {
		assert.Equal(t, []string{"a", namespace}, webhook.NamespaceSelector.MatchExpressions[0].Values)
	}
	const flag = "--watch-namespaces=a," + namespace
	assert.Contains(t, as[appsv1.Deployment](t, all, deployment).Spec.Template.Spec.Containers[0].Args, flag)
	assert.Contains(t, as[batchv1.Job](t, all, hookJob).Spec.Template.Spec.Containers[0].Args, flag)
	assert.Nil(t, all["CustomResourceDefinition machines.holdfast.dev"])
}
