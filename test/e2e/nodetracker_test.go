//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestOneLabelProtectsARunningPod(t *testing.T) {
	s := newSandbox(t).under(nodeTracker)
	plain := s.newPod("plain")
	delete(plain.Labels, protectLabel)
	s.create(plain, s.newPod("neighbour"))
	pod, neighbour := s.waitReady("plain"), s.waitReady("neighbour")
	require.Equal(t, "sleep", s.sh(pod, "cat /proc/1/comm"), "the image's own process is PID 1")
	shell := s.login(pod)
	require.NoError(t, s.tryEviction(pod))

	s.kubectl("label", "pod", pod.Name, protectLabel+"=true")
	s.waitHeld(pod)
	s.requireEvictionRefused(pod)
	s.waitFree(neighbour)
	require.NoError(t, s.tryEviction(neighbour))

	shell.logout()
	s.waitFree(pod)
	assert.NotEmpty(t, s.waitEvent(pod, "Released"))
	require.NoError(t, s.evict(pod))
}

func TestNodeTrackerAnswersOnlyTheOperator(t *testing.T) {
	s := newSandbox(t)
	var secret corev1.Secret
	require.NoError(t, target.Get(t.Context(), client.ObjectKey{Namespace: operatorNamespace, Name: "holdfast-tracker-tls"}, &secret))
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(secret.Data["ca.crt"]))
	trackers, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	require.NoError(t, err)

	ask := func(certificates ...tls.Certificate) error {
		// A forward for each call, since kubectl gives up on one after a reset connection.
		forward := s.start("-n", operatorNamespace, "port-forward", "--address=127.0.0.1", trackerWorkload, ":8443")
		forward.expect(" -> 8443", 1)
		address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(forward.output.String())
		caller := &http.Client{Timeout: patience, Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: trackerName, Certificates: certificates},
		}}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+address+"/node/status", nil)
		require.NoError(t, err)
		response, err := caller.Do(request)
		if err == nil {
			_ = response.Body.Close()
		}
		return err
	}
	// A reset can overtake the alert that says why. An answer is a failure at any try.
	refused := func(alert string, certificates ...tls.Certificate) {
		var err error
		for range 10 {
			err = ask(certificates...)
			require.Error(t, err, "the tracker answered")
			if strings.Contains(err.Error(), alert) {
				return
			}
		}
		assert.ErrorContains(t, err, alert)
	}
	refused("remote error: tls: certificate required")
	refused("remote error: tls: bad certificate", trackers) // Every node has the trackers' certificate.
}
