package providerpool

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

// secrets serves the cluster's ID, and a Secret with what token returns.
type secrets struct {
	client.Reader
	token func(context.Context) string
}

func (s secrets) Get(ctx context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	obj.SetUID("cluster")
	if secret, isSecret := obj.(*corev1.Secret); isSecret {
		secret.Data = map[string][]byte{"token": []byte(s.token(ctx))}
	}
	return ctx.Err()
}

func newPool(url string, token func(context.Context) string) (*Pool, *v1alpha1.Provider) {
	return NewPool(&identity.Identity{Reader: secrets{token: token}}, settings.Fixed(settings.Default())), &v1alpha1.Provider{
		ObjectMeta: metav1.ObjectMeta{Name: "cloud"},
		Spec:       v1alpha1.ProviderSpec{URL: url, TokenSecretRef: v1alpha1.SecretKeyReference{Name: "cloud", Key: "token"}},
	}
}

func TestATokenIsReadAgainOnceItIsRefused(t *testing.T) {
	cloud := fakeprovider.New()
	defer cloud.Close()
	tokens := []string{"old", cloud.Token}
	reads := 0
	pool, provider := newPool(cloud.URL, func(context.Context) string {
		reads++
		return tokens[min(reads, len(tokens))-1]
	})
	for _, want := range []providerapi.Code{providerapi.CodeUnauthorized, "", ""} {
		conn, err := pool.Open(t.Context(), provider)
		require.NoError(t, err)
		_, err = conn.List(t.Context())
		assert.Equal(t, want, providerapi.CodeOf(err))
	}
	assert.Equal(t, 2, reads)
}

func TestASlowReadOfTheSecretBlocksNoOtherCaller(t *testing.T) {
	slow, cancel := context.WithCancel(t.Context())
	defer cancel()
	reading := make(chan struct{})
	pool, provider := newPool("http://127.0.0.1:1", func(ctx context.Context) string {
		if ctx == slow {
			close(reading)
			<-ctx.Done()
		}
		return "token"
	})
	go func() { _, _ = pool.Open(slow, provider) }()
	<-reading
	defer time.AfterFunc(10*time.Second, cancel).Stop()
	_, err := pool.Open(t.Context(), provider)
	require.NoError(t, err)
	pool.Forget(provider.Name)
	assert.NoError(t, slow.Err(), "they waited for the slow read")
}
