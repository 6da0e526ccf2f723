package watchers

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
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
