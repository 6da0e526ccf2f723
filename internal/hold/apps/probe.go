// Package apps talks to the application in a pod: it asks whether that is in use, and tells it of a deadline.
package apps

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/text/expression"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
	"github.com/holdfast-operator/holdfast/watchers"
)

// Locate sets at's busy probe, if the pod has one.
func Locate(at *watchers.TTYEndpoints, client *trackerclient.Client, pod *corev1.Pod, probe hold.BusyProbe) error {
	url, err := probe.URL(pod)
	switch {
	case url == "":
		return err
	case probe.Broken != nil:
		return probe.Broken
	case probe.Preset == hold.PresetJupyter:
		at.Busy = jupyter{client.For(pod.Namespace), url}
	case probe.Preset == hold.PresetCodeServer:
		at.Busy = codeServer{client.For(pod.Namespace), url}
	case probe.When != nil:
		at.Busy = busyWhen{client.For(pod.Namespace), url, probe.When}
	default:
		at.BusyURL = url
	}
	return nil
}

// busyWhen judges a reply of any status by the user's expression.
type busyWhen struct {
	client *trackerclient.Client
	url    string
	when   *expression.Expression
}

func (b busyWhen) Busy(ctx context.Context) (*watchers.Session, error) {
	reply, err := b.client.App(ctx, trackerclient.AppRequest{URL: b.url})
	if err != nil {
		return nil, fmt.Errorf("busy probe: %w", err)
	}
	busy, err := b.when.Bool(ctx, expression.Reply{Body: reply.Body, Status: reply.Status, Now: time.Now()})
	if err != nil {
		return nil, fmt.Errorf("busy probe: %s answered HTTP %d, and %s fails on that: %w", reply.URL, reply.Status, hold.AnnotationBusyWhen, err)
	}
	if !busy {
		return nil, nil
	}
	return &watchers.Session{Kind: watchers.SessionBusy}, nil
}

// get decodes a successful reply.
func get[T any](ctx context.Context, client *trackerclient.Client, request trackerclient.AppRequest) (value T, err error) {
	reply, err := client.App(ctx, request)
	if err == nil {
		err = reply.Err()
	}
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(reply.Body, &value); err != nil {
		return value, reply.WrongFormat(err)
	}
	return value, nil
}

// recently is the session for an application that was last used at that time, if ever.
func recently(reason string, at time.Time) *watchers.Session {
	if at.IsZero() {
		return nil
	}
	return &watchers.Session{Kind: watchers.SessionBusy, Reason: reason, LastActive: at}
}
