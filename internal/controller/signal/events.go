package signal

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

var breakerOpenEvent = events.Event{Warning: true, Reason: signal.ReasonTooManySelected, Message: "More objects are selected than maxAffected allows, so nothing new is affected"}

func changeEvent(name string, obj *unstructured.Unstructured, before, after signal.Effect) events.Event {
	about := obj.GetKind() + " " + cache.MetaObjectToName(obj).String()
	if len(after) == 0 {
		return events.Event{Reason: signal.ReasonUndone, Message: fmt.Sprintf("Signal %s no longer gives %s %s", name, about, before)}
	}
	return events.Event{Reason: signal.ReasonApplied, Message: fmt.Sprintf("Signal %s gives %s %s", name, about, after)}
}

func conditionEvent(c metav1.Condition) events.Event {
	return events.Event{Warning: true, Reason: c.Reason, Message: c.Message}
}
