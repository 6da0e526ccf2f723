package v1alpha1

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
)

// GroupKind returns the kind, in whatever version.
func (k KindReference) GroupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(k.APIVersion, k.Kind).GroupKind()
}

// LabelSelector parses the selector.
func (t Target) LabelSelector() (labels.Selector, error) {
	// The conversion reports whichever bad label it meets first, and a varying message would rewrite the status for ever.
	for _, key := range slices.Sorted(maps.Keys(t.Selector.MatchLabels)) {
		if _, err := labels.NewRequirement(key, selection.Equals, []string{t.Selector.MatchLabels[key]}); err != nil {
			return nil, err
		}
	}
	return metav1.LabelSelectorAsSelector(&t.Selector)
}

// Matches reports whether t selects obj, which is of that kind. A bad selector selects nothing.
func (t Target) Matches(kind schema.GroupKind, obj metav1.Object) bool {
	if t.GroupKind() != kind || (len(t.Namespaces) > 0 && !slices.Contains(t.Namespaces, obj.GetNamespace())) {
		return false
	}
	selector, err := t.LabelSelector()
	return err == nil && selector.Matches(labels.Set(obj.GetLabels()))
}
