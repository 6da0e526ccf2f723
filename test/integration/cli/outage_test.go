package cli

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// tenant returns the space as seen by a user who has only this built-in role in it.
func (s space) tenant(role string) space {
	s.kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)
	var err error
	s.kubeconfig, err = cluster.UserKubeconfig(role)
	require.NoError(s, err)
	s.await(`"kind": "List"`, "status", "-o", "json")
	return s
}

// all returns both streams of a command, whatever its exit status.
func (s space) all(args ...string) string {
	stdout, stderr, _ := s.run(args...)
	return stdout + stderr
}

// This test stops the operator, so it is not parallel. That operator runs outside the cluster, with no Lease.
func TestTenantsAreToldOfAnOutageAndCanGetPastIt(t *testing.T) {
	admin := newSpace(t, "outage")
	editor, viewer := admin.tenant("edit"), admin.tenant("view")
	admin.login(admin.createPod("dev", protect))
	for _, user := range []space{admin, editor, viewer} {
		assert.Regexp(t, `^NAME .*\ndev +Held .*\n$`, user.all("status"), "a note about the operator, or about other kinds")
		assert.NotRegexp(t, "(is|be) down", user.all("why", "dev"))
		assert.NotContains(t, user.all("doctor"), "did not answer")
	}
	assert.NotContains(t, editor.all("why", "dev"), "delete pdb")
	assert.NotContains(t, editor.all("doctor"), "path to the webhook was not checked")
	assert.Contains(t, viewer.all("doctor"), "path to the webhook was not checked")
	assert.Regexp(t, `(?s)Nothing that you may read tells whether the operator is running.*delete pdb`, viewer.all("why", "dev"))

	suite.Restart(t, &operator, cluster, operatorOptions, func() {
		for _, user := range []space{admin, editor} {
			for _, args := range []string{"status", "why dev", "why node/" + node.Name} {
				assert.Regexp(t, `(?s)the operator may be down \(its webhook does not answer\).*kubectl delete pdb holdfast-dev-`, user.all(strings.Fields(args)...), args)
			}
		}
		assert.Contains(t, editor.fails("status", "--idle-for", "1s"), "--idle-for lists none")
		assert.Contains(t, editor.all("extend", "dev", "--by", "1m"), "the operator may be down")
		assert.Regexp(t, `did not answer a dry-run eviction in namespace outage.*\n.*operator is not down.*port 9443.*hostNetwork`, editor.all("doctor"))

		told := editor.all("release", "dev", "--once")
		assert.Contains(t, told, "the operator is down (it has not ended the hold in 5s")

		// For a viewer, the only evidence is a release that has had no effect for long.
		pod := admin.readyPod("dev")
		for _, entry := range pod.ManagedFields {
			entry.Time.Time = entry.Time.Add(-time.Minute)
		}
		pod.Labels["changed"] = "true" // The API server ignores an update of those times alone.
		_, err := cluster.Clientset.CoreV1().Pods(admin.name).Update(t.Context(), pod, metav1.UpdateOptions{})
		require.NoError(t, err)
		for _, args := range []string{"status", "why dev", "doctor"} {
			assert.Contains(t, viewer.all(strings.Fields(args)...), "the operator is down (pod outage/dev is still held, though it was released", args)
		}
		for _, args := range []string{"status", "status dev", "why dev"} {
			assert.Equal(t, "true", viewer.ok(append(strings.Fields(args), "-o", "jsonpath={.stale}")...), args)
		}

		require.True(t, apierrors.IsTooManyRequests(admin.evict("dev")))
		command := regexp.MustCompile(`free pod/dev with: kubectl (.*)`).FindStringSubmatch(told)
		require.NotNil(t, command, told)
		require.Contains(t, command[1], "--kubeconfig "+editor.kubeconfig)
		_, err = cluster.Kubectl(t.Context(), strings.Fields(command[1])...)
		require.NoError(t, err)
		assert.Regexp(t, `(?s)^Nothing blocks.*nothing enforces its hold`, editor.all("why", "dev"))
		require.NoError(t, admin.evict("dev"))
	})
}

// This test registers webhooks, so it is not parallel.
func TestAHelmInstallInAnotherNamespaceIsFoundAndJudged(t *testing.T) {
	s := staticSpace{testspace.New(t, static)}
	home := testspace.New(t, static)
	deployment := &appsv1.Deployment{}
	home.Kubectl("create", "-f", "../../../config/manager/deployment.yaml")
	home.Kubectl("annotate", "deployment/holdfast", "meta.helm.sh/release-name=guard")
	require.True(t, home.Get("holdfast", deployment))
	// The API server fails to resolve this Service, and so lets every eviction through.
	webhooks := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "holdfast"}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "eviction.holdfast.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNoneOnDryRun), FailurePolicy: new(admissionv1.Ignore),
		ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: home.Namespace, Name: "holdfast-webhook"}},
	}}}
	require.NoError(t, s.API.Create(t.Context(), webhooks))
	t.Cleanup(func() {
		assert.NoError(t, s.API.Delete(context.Background(), webhooks))
		assert.NoError(t, s.API.Delete(context.Background(), deployment))
	})
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "holdfast"}, Spec: coordinationv1.LeaseSpec{
		HolderIdentity: new("a"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro()),
	}}
	home.Create(lease)

	set := s.make(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: dev, labels: {holdfast.dev/protect: "true"}}, spec: {updateStrategy: {type: OnDelete},
  selector: {matchLabels: {app: dev}}, template: {metadata: {labels: {app: dev}}, spec: {containers: [{name: a, image: a}]}}}}`)
	s.report(set, `"observedGeneration": 1, "replicas": 1, "updateRevision": "new"`)
	made := s.make(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: dev-0, labels: {app: dev, controller-revision-hash: old},
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: dev, uid: %q, controller: true}]}, spec: {containers: [{name: a, image: a}]}}`, set.GetUID()))
	s.Kubectl("label", "pod/dev-0", hold.LabelPodUID+"="+string(made.GetUID()))
	s.report(made, `"phase": "Running", "conditions": [{"type": "holdfast.dev/Held", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]`)
	var pod corev1.Pod
	require.True(t, s.Get("dev-0", &pod))
	budget := hold.Budget(&pod, 0)
	s.Create(budget)

	machines := s.make(`{kind: MachineSet, metadata: {name: web}, spec: {template: {}}}`)
	t.Cleanup(func() { assert.NoError(t, s.API.Delete(context.Background(), machines)) })

	commands := []string{
		"status", "why dev-0", "extend dev-0 --by 1m", "release dev-0 --dry-run", "rollout status sts/dev --watch=false", "rollout status machineset/web --watch=false",
	}
	for _, args := range commands {
		assert.NotRegexp(t, "(is|be) down", s.says(args), args)
	}
	watch := space{t, s.Namespace, static.Kubeconfig}.start("status", "--watch")
	watch.await(`dev-0 +Held`)

	home.Patch(lease, `{"spec": {"renewTime": "2021-01-01T00:00:00.000000Z"}}`)
	home.Patch(deployment, `{"spec": {"replicas": 0}}`)
	down := "the operator is down (Deployment " + home.Namespace + "/holdfast is scaled to zero)"
	for _, args := range commands {
		s.says(args, down)
	}
	free := "kubectl delete pdb " + budget.Name + " -n " + s.Namespace + "\n"
	assert.NotContains(t, s.says("why dev-0", free), "holdfast release")
	s.says("release dev-0", free, "a release lasts until --undo")

	doctor := func(flags ...string) string {
		out, _, _ := execute(t.Context(), append([]string{"doctor", "-n", s.Namespace, "--kubeconfig", static.Kubeconfig}, flags...)...)
		return out
	}
	assert.Contains(t, doctor(), "pod/dev-0 in "+s.Namespace+": the annotation holdfast.dev/release releases it for good")
	s.says("release dev-0 --undo", down)
	out := doctor()
	assert.Contains(t, out, "deployment/holdfast in "+home.Namespace+": scaled to zero")
	assert.Contains(t, out, "helm upgrade guard CHART -n "+home.Namespace+" --reuse-values --set nodeTracker.enabled=true --kubeconfig "+static.Kubeconfig)
	assert.NotContains(t, out, "apply -k")
	assert.Contains(t, out, "has no webhook deletion.holdfast.dev")
	assert.Contains(t, out, "the operator may not get, list, watch deployments")
	assert.Contains(t, s.says("hold dev-0 --for 1h", down), "is to be held until")
	home.Kubectl("create", "configmap", "holdfast-config", "--from-literal", "config.yaml=holds: {maxHold: 2h}")
	assert.Contains(t, space{t, s.Namespace, static.Kubeconfig}.fails("hold", "dev-0", "--for", "3h"), "may last 2h (holds.maxHold)")
	home.Kubectl("create", "clusterrolebinding", home.Namespace, "--clusterrole=holdfast", "--serviceaccount="+home.Namespace+":holdfast")
	s.Eventually("the shipped role to satisfy doctor", func() bool { return !strings.Contains(doctor(), "the operator may not") })
	assert.Contains(t, doctor("--operator-namespace", "default"), "holdfast is installed in "+home.Namespace)
	watch.await(regexp.QuoteMeta(down))
}
