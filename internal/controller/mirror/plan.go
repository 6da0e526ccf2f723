package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/fieldpath"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

var secretKind = schema.GroupKind{Kind: "Secret"}

// plan is a mirror's spec, parsed.
type plan struct {
	mirror  *v1alpha1.StateMirror
	cluster string
	sources []*source
	// finalCopy is zero if sources get no finalizer.
	retention, finalCopy time.Duration
}

// source is one kind of a plan. Its kind is found later, so that a missing one hurts no other.
type source struct {
	v1alpha1.MirrorSource
	selector   string
	fields     []fieldpath.Path
	references *fieldpath.Path
}

// newPlan returns a requeue.Problem for a spec that cannot work.
func newPlan(mirror *v1alpha1.StateMirror, cluster string) (p *plan, err error) {
	if mirror.Spec.Unreadable != "" {
		return nil, requeue.Invalid("spec: a value of the wrong type or size is in %s", mirror.Spec.Unreadable)
	}
	p = &plan{mirror: mirror.DeepCopy(), cluster: cluster}
	if p.retention, err = parseWait("retention", mirror.Spec.Retention); err != nil {
		return nil, err
	}
	if p.finalCopy, err = parseWait("finalCopyTimeout", cmp.Or(mirror.Spec.FinalCopyTimeout, "0s")); err != nil {
		return nil, err
	}
	for i, spec := range p.mirror.Spec.Sources {
		s, err := newSource(spec)
		if err == nil && slices.ContainsFunc(p.sources, func(other *source) bool { return other.GroupKind() == s.GroupKind() }) {
			err = fmt.Errorf("%s is listed twice, and an object has only one snapshot", s.Kind)
		}
		if err != nil {
			return nil, requeue.Invalid("spec.sources[%d]: %v", i, err)
		}
		p.sources = append(p.sources, s)
	}
	return p, nil
}

func parseWait(field string, text v1alpha1.Duration) (time.Duration, error) {
	wait, err := text.Parse()
	if err != nil {
		return 0, requeue.Invalid("spec.%s: %v", field, err)
	}
	if wait < 0 {
		return 0, requeue.Invalid("spec.%s: %.32q is negative", field, text)
	}
	return wait, nil
}

func newSource(spec v1alpha1.MirrorSource) (*source, error) {
	s := &source{MirrorSource: spec}
	switch spec.GroupKind() {
	case secretKind:
		return nil, errors.New("a Secret's data is never put in a snapshot: refer to it from another object")
	case v1alpha1.GroupVersion.WithKind("StateSnapshot").GroupKind():
		return nil, errors.New("snapshots of snapshots would never end")
	}
	selector, err := spec.LabelSelector()
	if err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	s.selector = selector.String()
	for _, text := range spec.Fields {
		path, err := restorablePath(text)
		if err != nil {
			return nil, err
		}
		s.fields = append(s.fields, path)
	}
	if spec.References != "" {
		path, err := restorablePath(spec.References)
		s.references = &path
		return s, err
	}
	return s, nil
}

// restorablePath refuses a path that could be copied but not put back.
func restorablePath(text string) (fieldpath.Path, error) {
	path, err := fieldpath.Parse(text)
	if err != nil {
		return path, err
	}
	keys, plain := path.Keys()
	switch {
	case !plain:
		return path, fmt.Errorf("path %q leads through a list: name the whole list", text)
	case keys[0] == "apiVersion" || keys[0] == "kind" || (keys[0] == "metadata" && (len(keys) != 3 || (keys[1] != "labels" && keys[1] != "annotations"))):
		return path, fmt.Errorf("path %q cannot be restored: of the metadata, name single labels or annotations", text)
	}
	return path, nil
}

// find looks the source's kind up and checks our access. It returns a requeue.Problem for what an admin must mend.
func (p *plan) find(ctx context.Context, c *kinds.Client, s *source) (kinds.Kind, error) {
	kind, err := c.Find(ctx, s.APIVersion, s.Kind)
	if err != nil {
		return kind, err
	}
	if !kind.Namespaced && (len(s.Namespaces) > 0 || s.references != nil) {
		return kind, requeue.Invalid("%s is cluster-scoped, so it can have neither namespaces nor references", kind.Name)
	}
	verbs := []string{"get", "list", "watch"}
	if p.finalCopy > 0 {
		verbs = append(verbs, "patch")
	}
	return kind, c.Require(ctx, kind, s.Namespaces, verbs...)
}

// sourceFinalizer is what a mirror puts on its sources.
func sourceFinalizer(mirror string) string { return snapshot.SourceFinalizerPrefix + mirror }
