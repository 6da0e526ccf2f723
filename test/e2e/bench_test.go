//go:build e2e

package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// BenchmarkPromptToPDB times from the first prompt of `kubectl exec -it` until a watch shows the
// PDB, or about zero if the PDB came first. Each login follows the poll that released the last one, so
// it is as far from the next routine poll as it can be. The target is a median of 300 ms.
func BenchmarkPromptToPDB(b *testing.B) {
	for _, tracker := range trackers {
		b.Run(string(tracker), func(b *testing.B) {
			s := newExclusiveSandbox(b).under(tracker)
			pod := s.startPod("busy")
			budgets, err := target.Watch(b.Context(), &policyv1.PodDisruptionBudgetList{},
				&client.ListOptions{Namespace: s.namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}})
			require.NoError(b, err)
			defer budgets.Stop()

			var samples []time.Duration
			for b.Loop() {
				s.waitFree(pod)
				shell := s.login(pod)
				prompt := time.Now()
				added := awaitAdded(b, budgets)
				samples = append(samples, time.Since(prompt))
				live := s.budgets(b, pod)
				require.Len(b, live, 1)
				require.Equal(b, live[0].UID, added.GetUID(), "the PDB that was timed is not this login's")
				shell.logout()
			}
			reportQuantiles(b, samples, map[string]float64{"median-ms": 0.5, "worst-ms": 1})
		})
	}
}

func awaitAdded(b *testing.B, changes watch.Interface) client.Object {
	for timeout := time.After(patience); ; {
		select {
		case event, open := <-changes.ResultChan():
			require.True(b, open, "the watch closed")
			if event.Type == watch.Added {
				return event.Object.(client.Object)
			}
		case <-timeout:
			require.FailNow(b, "nothing was added")
		}
	}
}

// BenchmarkWebhook sends reviews of real evictions straight to an operator pod, one at a time, so
// it must run where pod addresses are reachable. The targets are a p99 of 5 ms for an unrelated
// pod and 50 ms for one that has opted in.
func BenchmarkWebhook(b *testing.B) {
	s := newExclusiveSandbox(b)
	unrelated := s.under(nodeTracker).newPod("unrelated")
	delete(unrelated.Labels, protectLabel)
	s.create(unrelated)
	s.waitReady(unrelated.Name)
	b.Run("unrelated", func(b *testing.B) { s.in(b).timeReviews(b, unrelated, true) })

	for _, pod := range s.startNeighbours(nil) {
		s.waitFree(pod)
		b.Run(pod.Name+"/idle", func(b *testing.B) { s.in(b).timeReviews(b, pod, true) })
		s.login(pod)
		s.waitHeld(pod)
		b.Run(pod.Name+"/held", func(b *testing.B) { s.in(b).timeReviews(b, pod, false) })
	}
}

func (s *sandbox) timeReviews(b *testing.B, pod *corev1.Pod, wantAllowed bool) {
	// A p99 needs far more samples than the other benchmark can afford at the same -benchtime.
	const reviewsPerOp = 50
	var config registrationv1.ValidatingWebhookConfiguration
	require.NoError(b, target.Get(b.Context(), client.ObjectKey{Name: operatorName}, &config))
	roots := x509.NewCertPool()
	require.True(b, roots.AppendCertsFromPEM(config.Webhooks[0].ClientConfig.CABundle))
	caller := &http.Client{Timeout: patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "holdfast-webhook." + operatorNamespace + ".svc"},
	}}
	defer caller.CloseIdleConnections()
	url := "https://" + net.JoinHostPort(s.waitLeader().Status.PodIP, "9443") + *config.Webhooks[0].ClientConfig.Service.Path
	body := evictionReview(b, pod)

	review := func() time.Duration {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodPost, url, bytes.NewReader(body))
		require.NoError(b, err)
		request.Header.Set("Content-Type", "application/json")
		start := time.Now()
		response, err := caller.Do(request)
		require.NoError(b, err)
		defer func() { _ = response.Body.Close() }()
		text, err := io.ReadAll(response.Body)
		took := time.Since(start)
		require.NoError(b, err)
		var answer admissionv1.AdmissionReview
		require.NoError(b, json.Unmarshal(text, &answer), "%s", text)
		require.Equal(b, wantAllowed, answer.Response.Allowed, "%s", text)
		return took
	}
	review() // the API server keeps its connection open too

	var samples []time.Duration
	for b.Loop() {
		for range reviewsPerOp {
			samples = append(samples, review())
		}
	}
	reportQuantiles(b, samples, map[string]float64{"median-ms": 0.5, "p99-ms": 0.99})
}

func evictionReview(b *testing.B, pod *corev1.Pod) []byte {
	body, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID:       "benchmark",
			Kind:      metav1.GroupVersionKind{Group: "policy", Version: "v1", Kind: "Eviction"},
			Resource:  metav1.GroupVersionResource{Version: "v1", Resource: "pods"},
			Operation: admissionv1.Create, SubResource: "eviction", Namespace: pod.Namespace, Name: pod.Name,
			UserInfo: authenticationv1.UserInfo{Username: "benchmark"},
			DryRun:   new(false),
			Object: runtime.RawExtension{Object: &policyv1.Eviction{
				TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			}},
		},
	})
	require.NoError(b, err)
	return body
}

// reportQuantiles reports by nearest rank, in place of ns/op, which would include the set-up of each sample.
func reportQuantiles(b *testing.B, samples []time.Duration, quantiles map[string]float64) {
	slices.Sort(samples)
	b.ReportMetric(0, "ns/op")
	for unit, q := range quantiles {
		rank := int(math.Ceil(q * float64(len(samples))))
		b.ReportMetric(samples[rank-1].Seconds()*1000, unit)
	}
}
