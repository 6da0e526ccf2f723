package mirror

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/mirror"
)

func notReady(ready status.State) []events.Event {
	if ready.True || ready.Reason == mirror.ReasonStarting {
		return nil
	}
	return []events.Event{{Warning: true, Reason: ready.Reason, Message: ready.Message}}
}

func stateNotMirrored(by *v1alpha1.StateMirror, failure *requeue.Problem) []events.Event {
	if failure == nil {
		return nil
	}
	return []events.Event{{Warning: true, Reason: mirror.ReasonStateNotMirrored, Related: by,
		Message: fmt.Sprintf("StateMirror %s keeps the previous copy: %s", by.Name, failure.Message)}}
}

func finalCopyTimedOut(source *unstructured.Unstructured) events.Event {
	return events.Event{Warning: true, Reason: mirror.ReasonFinalCopyTimedOut, Related: source,
		Message: fmt.Sprintf("%s %s was let go after finalCopyTimeout, without a copy of its final state", source.GetKind(), kinds.KeyOf(source))}
}

func snapshotExpired(name string, retention v1alpha1.Duration) events.Event {
	return events.Event{Reason: mirror.ReasonSnapshotExpired, Message: fmt.Sprintf("Deleted snapshot %s, whose source has been gone for %s", name, retention)}
}
