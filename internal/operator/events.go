package operator

import (
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/recorder"

	"github.com/holdfast-operator/holdfast/internal/kube/eventsink"
)

// sinkManager hands out one sink to all who ask for an event recorder.
type sinkManager struct {
	manager.Manager
	sink *eventsink.Sink
}

func (m sinkManager) GetEventRecorder(string) recorder.EventRecorder { return m.sink }

func withEventSink(mgr manager.Manager) (manager.Manager, error) {
	api, err := eventsclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	sink := eventsink.New(api, mgr.GetScheme(), mgr.GetLogger().WithName("events"))
	return sinkManager{Manager: mgr, sink: sink}, mgr.Add(sink)
}
