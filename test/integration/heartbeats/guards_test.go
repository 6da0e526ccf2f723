package heartbeats

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
)

func count(n int32) *intstr.IntOrString { return new(intstr.FromInt32(n)) }

func (f *fleet) unharmed(want string) bool { return strings.ReplaceAll(f.state(), "*", "") == want }

func TestAnAPIOutageLosesNoLiveObject(t *testing.T) {
	t.Parallel()
	const staleAfter = 4 * time.Second
	own, err := controlplane.Start(t.Context(), controlplane.Options{NoControllerManager: true})
	require.NoError(t, err)
	t.Cleanup(func() { _ = own.Stop() })
	f := fleetOn(t, own)
	f.installKind()
	f.Apply(sharedAccess)
	f.Kubectl("create", "clusterrolebinding", "probes", "--clusterrole=probes", "--serviceaccount=holdfast-system:holdfast")
	op, err := operatorproc.Start(t.Context(), own, operatorproc.Options{Settings: fastScans})
	require.NoError(t, err)
	t.Cleanup(op.Kill)

	f.add(stamp(lastSynced), "a", "b", "c", "dead")
	f.beat(lastSynced, "a", "b", "c")
	stop := f.beat(lastSynced, "dead")
	p := f.policy(byField(".status.lastSynced"), timing("4s", "3s"))
	f.awaitStatus(p, "all to be healthy", func(s status) bool { return s.Healthy == 4 })

	own.StopAPIServer()
	stop()
	time.Sleep(3 * staleAfter)
	restarted := time.Now()
	require.NoError(t, own.StartAPIServer(t.Context()))
	f.awaitKind()
	f.await("a b c")
	f.awaitStatus(p, "observation to have begun afresh", func(s status) bool {
		return s.Healthy == 3 && s.ObservedSince != nil && s.ObservedSince.After(restarted.Add(-time.Second))
	})
	assert.Greater(t, time.Since(p.Status.ObservedSince.Time), staleAfter+3*time.Second)
}

func TestAllAgentsSilentAtOnceDeletesNothing(t *testing.T) {
	f := parallelFleet(t)
	all := []string{"a", "b", "c", "d", "e"}
	f.add(stamp(lastSynced), all...)
	stop := f.beat(lastSynced, all...)
	p := f.policy(byField(".status.lastSynced"), timing("4s", "1s"))
	f.awaitStatus(p, "all to be healthy", func(s status) bool { return s.Healthy == 5 })
	stop()
	f.stays("a* b* c* d* e*")
	assert.Contains(t, f.awaitReason(p, "TooManyStale"), "maxStale allows 2")

	f.beat(lastSynced, all[:4]...)
	f.await("a b c d")
}

func TestAStaggeredRecoveryGetsAFreshGracePeriod(t *testing.T) {
	f := parallelFleet(t)
	const grace = 8 * time.Second
	f.add(down, "a", "b", "c", "d", "e")
	p := f.policy(timing("1s", "8s"))
	f.await("a* b* c* d* e*")
	f.Throughout(grace+time.Second, "the first grace period to pass", func() bool { return f.unharmed("a b c d e") })

	f.set(up, "a", "b", "c")
	f.awaitReason(p, "WithinMaxStale")
	lastRecovery := time.Now()
	f.set(up, "d")
	f.await("a b c d")
	assert.Greater(t, time.Since(lastRecovery), grace)
}

func TestSmallPoolsLoseASingleDeadMember(t *testing.T) {
	t.Parallel()
	for _, live := range []string{"", "a", "a b c"} {
		t.Run(live, func(t *testing.T) {
			f := parallelFleet(t)
			f.add(up, strings.Fields(live)...)
			f.add(down, "dead")
			f.policy()
			f.await(live)
		})
	}
}

// beforeDelete calls do while the API server is handling the operator's first deletion in the namespace.
func (f *fleet) beforeDelete(victim string, do func()) {
	var reached atomic.Bool
	var once sync.Once
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if !assert.NoError(f, json.NewDecoder(r.Body).Decode(&review)) {
			return
		}
		reached.Store(true)
		if strings.HasSuffix(review.Request.UserInfo.Username, ":"+operatorproc.ServiceAccount) {
			once.Do(do)
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		assert.NoError(f, json.NewEncoder(w).Encode(review))
	}))
	pair, err := cluster.ServingCertificate(server.Listener.Addr().(*net.TCPAddr).IP)
	require.NoError(f, err)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	require.NoError(f, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	f.Cleanup(server.Close)
	bundle, err := json.Marshal(cluster.CABundle())
	require.NoError(f, err)
	f.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: before-delete.example.com
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 30
    clientConfig: {url: %[2]q, caBundle: %[3]s}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{apiGroups: [test.example.com], apiVersions: [v1], resources: [probes], operations: [DELETE]}]
`, f.Namespace, server.URL, bundle))
	f.Eventually("the webhook", func() bool {
		return f.API.Delete(f.Context(), f.object(victim), client.DryRunAll) == nil && reached.Load()
	})
}

func TestALastMomentRescueSurvives(t *testing.T) {
	t.Parallel()
	for _, rescue := range []string{"heartbeat", "replacement"} {
		t.Run(rescue, func(t *testing.T) {
			f := parallelFleet(t)
			f.add(down, "a")
			var rescued atomic.Bool
			f.beforeDelete("a", func() {
				if rescue == "replacement" {
					assert.NoError(t, f.API.Delete(t.Context(), f.object("a")))
					assert.NoError(t, f.API.Create(t.Context(), f.object("a")))
				}
				assert.NoError(t, f.API.Patch(t.Context(), f.object("a"), client.RawPatch(types.MergePatchType, []byte(up))))
				rescued.Store(true)
			})
			f.policy()
			f.Eventually("the operator to try", rescued.Load)
			f.stays("a")
		})
	}
}

func (f *fleet) heldPod(name string, owners ...metav1.OwnerReference) *simnode.Session {
	f.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, OwnerReferences: owners,
			Labels: map[string]string{hold.LabelProtect: "true"}, Annotations: map[string]string{"beat": "1"},
		},
		Spec: corev1.PodSpec{ShareProcessNamespace: new(true), Containers: []corev1.Container{
			{Name: "app", Image: "app:1"}, {Name: hold.SidecarName, Image: "holdfast:dev", Command: []string{"/holdfast-tracker"}},
		}},
	}
	f.Create(pod)
	f.Eventually("the pod to be ready", func() bool { return f.Get(name, pod) && podstatus.IsTrue(pod, corev1.PodReady) })
	session, err := node.Login(pod)
	require.NoError(f, err)
	f.Cleanup(session.Logout)
	f.Eventually("the pod to be held", func() bool { return f.Get(name, pod) && podstatus.IsTrue(pod, hold.ConditionHeld) })
	return session
}

func TestAHeldPodIsNotReaped(t *testing.T) {
	f := parallelFleet(t)
	f.apiVersion, f.kind = "v1", "Pod"
	session := f.heldPod("dev")
	f.policy(byField(".metadata.annotations.beat"))
	f.AwaitEvent("dev", "DeletionBlocked", "the pod is held")
	assert.Equal(t, "dev*", f.state())
	session.Logout()
	f.await("")
}

func TestTheOwnerOfAHeldPodIsNotReaped(t *testing.T) {
	f := parallelFleet(t)
	f.add(down, "owner")
	session := f.heldPod("dev", metav1.OwnerReference{APIVersion: f.apiVersion, Kind: f.kind, Name: "owner", UID: f.list()[0].GetUID()})
	f.policy()
	f.AwaitEvent("owner", "DeletionBlocked", "/dev is held")
	assert.Equal(t, "owner*", f.state())
	session.Logout()
	f.await("")
}
