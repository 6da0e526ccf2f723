package bustest

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// mapper stands in for an API server's discovery.
type mapper struct{ meta.RESTMapper }

// newMapper returns a mapper that asks preferred first, and then goes by the kinds in scheme.
func newMapper(scheme *runtime.Scheme, preferred meta.RESTMapper) mapper {
	return mapper{meta.FirstHitRESTMapper{
		MultiRESTMapper: meta.MultiRESTMapper{preferred, testrestmapper.TestOnlyStaticRESTMapper(scheme)},
	}}
}

// RESTMapping takes an unknown kind to be namespaced, because a test may add it to the scheme after it has
// created the manager.
func (m mapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	mapping, err := m.RESTMapper.RESTMapping(kind, versions...)
	if !meta.IsNoMatchError(err) || len(versions) == 0 {
		return mapping, err
	}
	gvk := kind.WithVersion(versions[0])
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	return &meta.RESTMapping{Resource: resource, GroupVersionKind: gvk, Scope: meta.RESTScopeNamespace}, nil
}
