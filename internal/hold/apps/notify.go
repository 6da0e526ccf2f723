package apps

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// What has happened to a deadline.
const (
	Started   = "started"
	Moved     = "moved"
	Cancelled = "cancelled"
)

// CauseDrain stands in a Notice for the empty hold.Cause.
const CauseDrain hold.Cause = "Drain"

// Notice is posted to hold.AnnotationNotify's endpoint. Applications depend on its fields.
type Notice struct {
	Event     string `json:"event"`
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// The rest is left out when the deadline is Cancelled.
	Cause       hold.Cause `json:"cause,omitempty"`
	RequestedBy string     `json:"requestedBy,omitempty"`
	Deadline    time.Time  `json:"deadline,omitzero"`
	SecondsLeft *int       `json:"secondsLeft,omitempty"`
}

// Notify posts a notice to pod, within ctx's deadline.
type Notify func(context.Context, *corev1.Pod, hold.Endpoint, Notice) error

// Through returns the Notify that uses client. Any 2xx counts as delivered.
func Through(client *trackerclient.Client) Notify {
	return func(ctx context.Context, pod *corev1.Pod, endpoint hold.Endpoint, notice Notice) error {
		url, err := endpoint.URL(pod)
		if err != nil {
			return err
		}
		body, err := json.Marshal(notice)
		if err != nil {
			return err
		}
		reply, err := client.For(pod.Namespace).App(ctx, trackerclient.AppRequest{URL: url, JSON: body})
		if err != nil {
			return err
		}
		return reply.Err()
	}
}
