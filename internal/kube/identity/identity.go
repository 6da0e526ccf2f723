// Package identity knows which cluster this is and how our own objects are labelled, and reads
// the Secrets in the operator's namespace.
package identity

import (
	"context"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

// What the operator creates for itself has LabelManagedBy set to Manager, by which it is found again.
const (
	LabelManagedBy = "app.kubernetes.io/managed-by"
	Manager        = "holdfast"
)

// Identity is safe for concurrent use.
type Identity struct {
	// Reader must not be a cache.
	Reader    client.Reader
	Namespace string

	cluster atomic.Pointer[string]
}

// ClusterID is the UID of the kube-system namespace, which lasts exactly as long as the cluster.
func (i *Identity) ClusterID(ctx context.Context) (string, error) {
	if id := i.cluster.Load(); id != nil {
		return *id, nil
	}
	var namespace corev1.Namespace
	if err := i.Reader.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &namespace); err != nil {
		return "", fmt.Errorf("read the cluster's ID: %w", err)
	}
	i.cluster.Store(new(string(namespace.UID)))
	return string(namespace.UID), nil
}

// Secret reads one key live.
func (i *Identity) Secret(ctx context.Context, ref v1alpha1.SecretKeyReference) ([]byte, error) {
	var secret corev1.Secret
	err := i.Reader.Get(ctx, client.ObjectKey{Namespace: i.Namespace, Name: ref.Name}, &secret)
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("there is no Secret %s in namespace %s", ref.Name, i.Namespace)
	case err != nil:
		return nil, fmt.Errorf("read Secret %s: %w", ref.Name, err)
	case len(secret.Data[ref.Key]) == 0:
		return nil, fmt.Errorf("key %q of Secret %s is missing or empty", ref.Key, ref.Name)
	}
	return secret.Data[ref.Key], nil
}
