package mirror

import (
	"bytes"
	"context"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

// destination is the cluster that stores one mirror's snapshots. It is safe for concurrent use.
type destination struct {
	plan    *mirror.Plan
	secrets interface {
		Secret(context.Context, v1alpha1.SecretKeyReference) ([]byte, error)
	}
	// local is used if the plan names no kubeconfig.
	local *rest.Config

	connection atomic.Pointer[connection]
	reachable  atomic.Bool
}

type connection struct {
	store      snapshot.Store
	kubeconfig []byte
	closeIdle  func()
}

// store returns nil unless the latest poll succeeded.
func (d *destination) store() *snapshot.Store {
	if !d.reachable.Load() {
		return nil
	}
	return &d.connection.Load().store
}

// poll returns the version of everything that is stored. recovered is set if this is the first poll to
// succeed, or the first since one failed.
func (d *destination) poll(ctx context.Context, written func() snapshot.Versions) (stored snapshot.Versions, recovered bool, err error) {
	var items snapshot.Inventory
	if err = d.connect(ctx); err == nil {
		items, err = d.connection.Load().store.Inventory(ctx, written)
	}
	wasReachable := d.reachable.Swap(err == nil)
	stored = make(snapshot.Versions, len(items))
	for i := range items {
		stored[items[i].Name] = items[i].ResourceVersion
	}
	return stored, err == nil && !wasReachable, err
}

// connect reads the kubeconfig every time, and replaces the connection if it has been rotated. Nothing
// watches its Secret, so a missing or invalid one is a waiting Problem.
func (d *destination) connect(ctx context.Context) (err error) {
	config, spec := d.local, d.plan.Mirror.Spec.Destination
	next := &connection{store: snapshot.Store{Namespace: spec.Namespace, Mirror: d.plan.Mirror.Name, Cluster: d.plan.Cluster}}
	if spec.KubeconfigSecretRef != nil {
		if next.kubeconfig, err = d.secrets.Secret(ctx, *spec.KubeconfigSecretRef); err != nil {
			return requeue.Waiting(mirror.ReasonNoKubeconfig, err.Error())
		}
	}
	if current := d.connection.Load(); current != nil && bytes.Equal(current.kubeconfig, next.kubeconfig) {
		return nil
	}
	if spec.KubeconfigSecretRef != nil {
		config, err = snapshot.ParseKubeconfig(next.kubeconfig)
	}
	if err == nil {
		next.store.Client, next.closeIdle, err = snapshot.Connect(config)
	}
	if err != nil {
		return requeue.Waiting(mirror.ReasonInvalidKubeconfig, err.Error())
	}
	d.close()
	d.connection.Store(next)
	return nil
}

// close closes the idle network connections. Requests in progress go on.
func (d *destination) close() {
	if current := d.connection.Load(); current != nil {
		current.closeIdle()
	}
}
