package machineset

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

const (
	// maxCreates keeps one reconcile short, so that an edit of the set takes effect soon.
	maxCreates   = 250
	writesAtOnce = 8
)

// templateHash must give the same result in every release, or an upgrade would replace every Machine.
// A new field of the template must therefore have no default, and be left out when empty.
func templateHash(template v1alpha1.MachineTemplate) string {
	data, _ := json.Marshal(template) // It was decoded from JSON.
	return fmt.Sprintf("%.5x", sha256.Sum256(data))
}

func (r *reconciler) scale(ctx context.Context, v *view) error {
	var deleted, created atomic.Int32
	var writes errgroup.Group
	writes.SetLimit(writesAtOnce)
	for _, m := range v.plan.remove {
		writes.Go(func() error {
			err := r.client.Delete(ctx, m, client.Preconditions{UID: &m.UID})
			if err == nil {
				deleted.Add(1)
			}
			return client.IgnoreNotFound(err)
		})
	}

	limit := r.settings.Get().Machines.CreateRate
	r.creates.SetLimit(rate.Limit(limit))
	r.creates.SetBurst(limit)
	create := func() error {
		err := r.client.Create(ctx, newMachine(v))
		if err == nil {
			created.Add(1)
		}
		return err
	}
	var createErr error
	// One reconcile creates at most a few seconds' worth, so that a low rate does not occupy the worker.
	for i := range min(v.plan.create, 3*limit) {
		if createErr = r.creates.Wait(ctx); createErr == nil && i == 0 {
			createErr = create() // The first goes alone, so that a quota or a bad template costs one request.
		} else if createErr == nil {
			writes.Go(create)
		}
		if createErr != nil {
			break
		}
	}
	err := errors.Join(createErr, writes.Wait())

	if n := created.Load(); n > 0 {
		r.recorder.Record(ctx, v.set, createdEvent(n))
	}
	if n := deleted.Load(); n > 0 {
		r.recorder.Record(ctx, v.set, deletedEvent(n, v.plan.remove[0].Name))
	}
	if err != nil {
		r.recorder.Record(ctx, v.set, scalingFailedEvent(err))
	}
	return err
}

func newMachine(v *view) *v1alpha1.Machine {
	template := v.set.Spec.Template.DeepCopy()
	m := &v1alpha1.Machine{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace:    v.set.Namespace,
		GenerateName: v.set.Name + "-",
		Labels:       template.Metadata.Labels,
		Annotations:  template.Metadata.Annotations,
		// Setting it here spares a write, and the Machine never exists without it.
		Finalizers:      []string{machine.Finalizer},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(v.set, v1alpha1.GroupVersion.WithKind("MachineSet"))},
	}}
	metav1.SetMetaDataLabel(&m.ObjectMeta, v1alpha1.LabelMachineSet, v.set.Name)
	metav1.SetMetaDataLabel(&m.ObjectMeta, v1alpha1.LabelTemplateHash, v.hash)
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, annotationRound, strconv.FormatInt(v.backoff.Round, 10))
	return m
}
