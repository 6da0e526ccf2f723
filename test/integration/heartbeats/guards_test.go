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
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
)

func count(n int32) *intstr.IntOrString { return new(intstr.FromInt32(n)) }

func TestAllAgentsSilentAtOnceDeletesNothing(t *testing.T) {
	f := parallelFleet(t)
	all := []string{"a", "b", "c", "d", "e"}
	f.add(stamp(lastSynced), all...)
	stop := f.beat(lastSynced, all...)
	p := f.policy(byField(".status.lastSynced"), timing("3s", "0s"))
	f.awaitStatus(p, "all to be healthy", func(s status) bool { return s.Healthy == 5 })
	stop()
	f.await("a* b* c* d* e*")
	// Even with the breaker closed, nothing would go for another staleAfter, which is six scans.
	f.throughScans(6+enoughScans/2, "all to stay", func() bool { return f.state() == "a* b* c* d* e*" })
	assert.Contains(t, f.awaitReason(p, "TooManyStale"), "maxStale allows 2")

	f.beat(lastSynced, all[:4]...)
	f.awaitReason(p, "WithinMaxStale")
	f.await("a b c d")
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
