package source

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/internal/text/textfile"
)

// secretLife is how long a read is believed, a failed one too. It bounds both the wait for a rotated Secret and
// the reads that a stranger can cause by posting wrong tokens.
const secretLife = 2 * time.Second

// Secrets reads those in the operator's namespace, which we may get but not watch.
type Secrets struct {
	live      client.Reader
	namespace string

	mu    sync.Mutex
	reads *cache.Expiring
}

// secretRead makes its request once, for all who wait for it.
type secretRead func() (map[string][]byte, error)

// NewSecrets takes a reader that is not a cache.
func NewSecrets(live client.Reader, namespace string, clock clock.Clock) *Secrets {
	return &Secrets{live: live, namespace: namespace, reads: cache.NewExpiringWithClock(clock)}
}

func (s *Secrets) data(ctx context.Context, name string) (map[string][]byte, error) {
	s.mu.Lock()
	read, found := s.reads.Get(name)
	if !found {
		read = secretRead(sync.OnceValues(func() (map[string][]byte, error) { return s.read(ctx, name) }))
		s.reads.Set(name, read, secretLife)
	}
	s.mu.Unlock()
	return read.(secretRead)()
}

func (s *Secrets) read(ctx context.Context, name string) (map[string][]byte, error) {
	// Others share the result, so the first caller must not cancel it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	var secret corev1.Secret
	switch err := s.live.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, &secret); {
	case apierrors.IsNotFound(err):
		return nil, failure(signal.ReasonSecretUnusable, "there is no Secret %s in namespace %s", name, s.namespace)
	case err != nil:
		return nil, failure(signal.ReasonSecretUnusable, "read Secret %s: %v", name, err)
	case secret.Labels[identity.LabelManagedBy] == identity.Manager:
		return nil, failure(signal.ReasonSecretUnusable, "Secret %s is holdfast's own, and is sent nowhere", name)
	}
	return secret.Data, nil
}

// Token returns a bearer token.
func (s *Secrets) Token(ctx context.Context, ref v1alpha1.SecretKeyReference) (string, error) {
	data, err := s.data(ctx, ref.Name)
	if err != nil {
		return "", err
	}
	content, found := data[ref.Key]
	if !found {
		return "", failure(signal.ReasonSecretUnusable, "Secret %s has no key %s", ref.Name, ref.Key)
	}
	token, err := providerapi.ParseToken(content)
	if err != nil {
		return "", failure(signal.ReasonSecretUnusable, "key %s of Secret %s: %v", ref.Key, ref.Name, err)
	}
	return token, nil
}

func (s *Secrets) addHeaders(ctx context.Context, name string, header http.Header) error {
	data, err := s.data(ctx, name)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		value := strings.TrimSpace(string(textfile.Decode(data[key])))
		if !httpguts.ValidHeaderFieldValue(value) {
			return failure(signal.ReasonSecretUnusable, "key %s of Secret %s is not one line of text, so it cannot be a header", key, name)
		}
		header.Set(key, value)
	}
	return nil
}
