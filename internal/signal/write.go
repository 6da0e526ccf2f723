package signal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
)

// parallelWrites is how many objects one Signal changes at once.
const parallelWrites = 8

var errNotKept = errors.New("the API server does not keep the change: a condition needs a kind whose schema has .status.conditions with a reason and a message")

// Verbs returns the access that a Writer of those keys needs, for kinds.Client.Require.
func Verbs(kind kinds.Kind, keys []string) []string {
	switch {
	case kind.Resource.Group == "" && kind.Name == kindPod.Kind:
		return []string{"get", "list", "watch", kinds.PatchStatus}
	case kind.HasStatus && slices.ContainsFunc(keys, isCondition):
		return []string{"get", "list", "watch", "patch", kinds.PatchStatus}
	}
	return []string{"get", "list", "watch", "patch"}
}

// Want returns the effect that an object should have, or none.
type Want func(types.NamespacedName, *Object) Effect

// Nothing is the Want of a Signal that is going away.
func Nothing(types.NamespacedName, *Object) Effect { return nil }

// Writer changes the objects of one kind for one Signal.
type Writer struct {
	Kinds  *kinds.Client
	Kind   kinds.Kind
	Signal string
	// Written is the Keys of the Signal's EffectScope.
	Written []string
	// Changed, if set, is told of each object that has gained or lost some of its effect.
	Changed func(ctx context.Context, obj *unstructured.Unstructured, before, after Effect)
}

// Write reads an object live and gives it what want says, starting again if it loses a race. It does nothing if
// the object is gone.
func (w Writer) Write(ctx context.Context, key types.NamespacedName, want Want, now time.Time) error {
	objects := w.Kinds.Objects.Resource(w.Kind.Resource).Namespace(key.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		obj, err := objects.Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		before := Read(obj)
		edit := rewrite{signal: w.Signal, want: want(key, before), written: w.Written, now: now}
		for _, step := range edit.steps() {
			if obj, err = w.apply(ctx, objects, obj, step); err != nil {
				return err
			}
		}
		if after := Read(obj).Claims[w.Signal]; after.Drifted || !maps.Equal(after.Effect, edit.want) {
			return errNotKept
		}
		if had := before.Claims[w.Signal].Effect; w.Changed != nil && !maps.Equal(had, edit.want) {
			w.Changed(ctx, obj, had, edit.want)
		}
		return nil
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("%s %s: %w", w.Kind.Name, cache.ObjectName(key), err)
	}
	return nil
}

// apply returns the object as it is after the step, and writes nothing if that changes nothing.
func (w Writer) apply(ctx context.Context, objects dynamic.ResourceInterface, obj *unstructured.Unstructured, s step) (*unstructured.Unstructured, error) {
	after := obj.DeepCopy()
	if s.edit(after); reflect.DeepEqual(obj, after) {
		return obj, nil
	}
	patch, err := client.MergeFromWithOptions(obj, client.MergeFromWithOptimisticLock{}).Data(after)
	if err != nil {
		return nil, err
	}
	kind := obj.GroupVersionKind().GroupKind()
	var subresource []string
	// A pod's status takes labels and annotations too, so we need no right to change its spec.
	if kind == kindPod || (s.status && w.Kind.HasStatus) {
		subresource = []string{"status"}
	}
	options := metav1.PatchOptions{FieldManager: identity.Manager}
	if s.status && kind != kindPod && kind != kindNode {
		// A schema may prune the reason or the message, and we could never find such a condition again.
		trial := metav1.PatchOptions{FieldManager: identity.Manager, DryRun: []string{metav1.DryRunAll}}
		if kept, err := objects.Patch(ctx, obj.GetName(), types.MergePatchType, patch, trial, subresource...); err != nil {
			return nil, err
		} else if !Read(kept).Claims[w.Signal].equal(Read(after).Claims[w.Signal]) {
			return nil, errNotKept
		}
	}
	return objects.Patch(ctx, obj.GetName(), types.MergePatchType, patch, options, subresource...)
}

// Leftovers lists a scope live, and returns the objects that have more of the Signal's effect than keep allows,
// with a Writer for them. There are none if the kind is gone.
func Leftovers(ctx context.Context, c *kinds.Client, signal string, scope v1alpha1.EffectScope, keep Want) (w Writer, keys []types.NamespacedName, err error) {
	kind, found, err := c.FindAnyVersion(ctx, scope.APIVersion, scope.Kind)
	if !found {
		return w, nil, err
	}
	for _, namespace := range kinds.OrAll(scope.Namespaces) {
		err = cmp.Or(err, client.IgnoreNotFound(c.Each(ctx, kind, namespace, func(obj *unstructured.Unstructured) {
			if key, o := kinds.KeyOf(obj), Read(obj); !maps.Equal(o.Claims[signal].Effect, keep(key, o)) {
				keys = append(keys, key)
			}
		})))
	}
	return Writer{Kinds: c, Kind: kind, Signal: signal, Written: scope.Keys}, keys, err
}

// WriteAll is Write for many objects. It goes on past a failure, and returns an error or nil for each.
func (w Writer) WriteAll(ctx context.Context, keys []types.NamespacedName, want Want, now time.Time) []error {
	results := make([]error, len(keys))
	var writing errgroup.Group
	writing.SetLimit(parallelWrites)
	for i, key := range keys {
		writing.Go(func() error {
			results[i] = w.Write(ctx, key, want, now)
			return nil
		})
	}
	_ = writing.Wait()
	return results
}
