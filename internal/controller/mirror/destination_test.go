package mirror

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

// remote is a destination's API server that lists one snapshot and one Secret, and also the source of its kubeconfig.
type remote struct {
	*httptest.Server
	down, forbidSecrets atomic.Bool
	// authorization is the header of the latest request.
	authorization atomic.Pointer[string]
	// kubeconfig is nil while its Secret is missing.
	kubeconfig []byte
}

func (r *remote) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.authorization.Store(new(req.Header.Get("Authorization")))
	switch resource := path.Base(req.URL.Path); {
	case r.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case resource == "secrets" && r.forbidSecrets.Load():
		w.WriteHeader(http.StatusForbidden)
	case path.Base(path.Dir(req.URL.Path)) != "backups":
		w.WriteHeader(http.StatusNotFound)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "metadata": {"resourceVersion": "9"}, "items": [
			{"metadata": {"name": %q, "resourceVersion": "7", "labels": {"holdfast.dev/mirror": "networks", "holdfast.dev/cluster": "east"}}}]}`,
			map[string]string{"secrets": "secret-1", "statesnapshots": "network-a-1"}[resource])
	}
}

func (r *remote) Secret(context.Context, v1alpha1.SecretKeyReference) ([]byte, error) {
	if r.kubeconfig == nil {
		return nil, errors.New("there is no Secret")
	}
	return r.kubeconfig, nil
}

func (r *remote) authority() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Certificate().Raw})
}

func (r *remote) signIn(user string) {
	r.kubeconfig = fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %q}}], users: [{name: u, user: {%s}}]}`,
		r.URL, base64.StdEncoding.EncodeToString(r.authority()), user)
}

func newDestination(t *testing.T) (*destination, *remote) {
	r := &remote{}
	r.Server = httptest.NewTLSServer(r)
	t.Cleanup(r.Close)
	r.signIn("token: first")
	obj := &v1alpha1.StateMirror{}
	obj.Name, obj.Spec.Destination = "networks", v1alpha1.Destination{Namespace: "backups", KubeconfigSecretRef: &v1alpha1.SecretKeyReference{}}
	d := &destination{plan: &mirror.Plan{Mirror: obj, Cluster: "east"}, secrets: r}
	t.Cleanup(d.close)
	return d, r
}

func nothingWritten() snapshot.Versions { return nil }

func mustPoll(t *testing.T, d *destination) (recovered bool) {
	t.Helper()
	stored, recovered, err := d.poll(t.Context(), nothingWritten)
	require.NoError(t, err)
	require.Equal(t, snapshot.Versions{"network-a-1": "7", "secret-1": "7"}, stored)
	return recovered
}

func TestTheStoreIsOfferedOnlyWhileTheLatestPollSucceeded(t *testing.T) {
	d, r := newDestination(t)
	assert.Nil(t, d.store(), "before the first poll")
	assert.True(t, mustPoll(t, d), "the first poll")
	assert.NotNil(t, d.store())
	assert.False(t, mustPoll(t, d), "a routine poll")

	r.down.Store(true)
	for range 2 {
		_, recovered, err := d.poll(t.Context(), nothingWritten)
		assert.True(t, apierrors.IsServiceUnavailable(err), err)
		assert.False(t, recovered)
		assert.Nil(t, d.store())
	}
	r.down.Store(false)
	assert.True(t, mustPoll(t, d), "the first poll after an outage")
	assert.NotNil(t, d.store())
}

func TestTheConnectionIsReplacedOnlyWhenTheKubeconfigChanges(t *testing.T) {
	d, r := newDestination(t)
	mustPoll(t, d)
	first, closed := d.store(), 0
	closeIdle := d.connection.Load().closeIdle
	d.connection.Load().closeIdle = func() { closed++; closeIdle() }
	mustPoll(t, d)
	assert.Same(t, first, d.store())
	assert.Zero(t, closed)

	r.signIn("token: second")
	mustPoll(t, d)
	assert.Equal(t, "Bearer second", *r.authorization.Load())
	assert.Equal(t, 1, closed)
}

func TestABadKubeconfigIsWaitedForAndEndsTheUseOfTheOldOne(t *testing.T) {
	for reason, spoil := range map[string]func(*remote){
		"NoKubeconfig":      func(r *remote) { r.kubeconfig = nil },
		"InvalidKubeconfig": func(r *remote) { r.signIn("tokenFile: absent") },
	} {
		t.Run(reason, func(t *testing.T) {
			d, r := newDestination(t)
			mustPoll(t, d)
			spoil(r)
			r.authorization.Store(nil)
			for range 2 {
				_, _, err := d.poll(t.Context(), nothingWritten)
				problem := requeue.AsProblem(err)
				require.NotNil(t, problem, err)
				assert.Equal(t, reason, problem.Reason)
				assert.Equal(t, requeue.ProblemRetry, problem.RetryAfter)
				assert.Nil(t, d.store())
			}
			assert.Nil(t, r.authorization.Load(), "a request was made")
			r.signIn("token: first")
			assert.True(t, mustPoll(t, d))
		})
	}
}

func TestWithNoKubeconfigTheDestinationIsThisCluster(t *testing.T) {
	d, r := newDestination(t)
	d.plan.Mirror.Spec.Destination.KubeconfigSecretRef = nil
	d.local = &rest.Config{Host: r.URL, BearerToken: "own", TLSClientConfig: rest.TLSClientConfig{CAData: r.authority()}}
	mustPoll(t, d)
	assert.Equal(t, "Bearer own", *r.authorization.Load())
}

func TestSecretsNeedBeListableOnlyOnceOneIsStored(t *testing.T) {
	d, r := newDestination(t)
	r.forbidSecrets.Store(true)
	stored, _, err := d.poll(t.Context(), func() snapshot.Versions { return snapshot.Versions{"network-a-1": "7"} })
	require.NoError(t, err)
	assert.Len(t, stored, 1)
	_, _, err = d.poll(t.Context(), func() snapshot.Versions { return snapshot.Versions{"secret-1": "7"} })
	assert.True(t, apierrors.IsForbidden(err), err)
}
