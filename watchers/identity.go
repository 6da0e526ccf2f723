package watchers

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// identity tells an object from its successor of the same name. Both can be tracked at once, so a caller with
// a stale copy cannot disturb the live one.
type identity[K comparable] struct {
	key       K
	uid       types.UID
	namespace string
}

func (p *Poller[K, T, V]) identify(value T) identity[K] {
	id := identity[K]{key: p.config.Topic.Key(value)}
	if object, ok := any(value).(interface{ GetUID() types.UID }); ok {
		id.uid = object.GetUID()
	}
	if object, ok := any(value).(interface{ GetNamespace() string }); ok {
		id.namespace = object.GetNamespace()
	}
	return id
}

func versionOf[T any](value T) string {
	if object, ok := any(value).(interface{ GetResourceVersion() string }); ok {
		return object.GetResourceVersion()
	}
	return ""
}

// compareVersions is negative if a is known to be an earlier version than b, and positive if a later one.
func compareVersions[T any](a, b T) int {
	order, _ := resourceversion.CompareResourceVersion(versionOf(a), versionOf(b)) // It is 0 beside an error.
	return order
}

// ownCopy copies a Kubernetes object. A reconciler goes on to edit the one that it passed to the poller, which
// would race with probes and subscribers.
func ownCopy[T any](value T) T {
	if object, ok := any(value).(runtime.Object); ok {
		if copied, ok := object.DeepCopyObject().(T); ok {
			return copied
		}
	}
	return value
}

// hasOnlyAName reports whether value is a Kubernetes object with nothing but a name, a namespace and perhaps a kind.
func hasOnlyAName[T any](value T) bool {
	object, ok := any(value).(client.Object)
	if !ok || object.GetUID() != "" || object.GetResourceVersion() != "" {
		return false
	}
	// The type comes from a copy, since value may only embed an object, and its zero value a nil one.
	named, ok := reflect.New(reflect.TypeOf(object.DeepCopyObject()).Elem()).Interface().(client.Object)
	if !ok {
		return false
	}
	named.SetName(object.GetName())
	named.SetNamespace(object.GetNamespace())
	if kind := object.GetObjectKind().GroupVersionKind(); !kind.Empty() {
		named.GetObjectKind().SetGroupVersionKind(kind)
	}
	return reflect.DeepEqual(named, object)
}
