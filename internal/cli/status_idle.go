package cli

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
)

// keepIdle applies --idle-for to entries, which are all pods. The result may be piped into a delete, which
// no warning would stop, so it fails if the operator may not have been recording work.
func (s *status) keepIdle(ctx context.Context, entries []entry) ([]entry, error) {
	var pods []*corev1.Pod
	for _, e := range entries {
		if e.pod != nil {
			pods = append(pods, e.pod)
		}
	}
	operator := s.monitor.Check(ctx, pods...)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case operator.Suspect():
		return nil, fmt.Errorf("%s, so a pod that is recorded as idle may be in use, and --idle-for lists none: run %s", operator, s.client.Commands().Holdfast("doctor"))
	}
	var idle []entry
	unknown, now := 0, s.client.Now()
	for _, e := range entries {
		switch p := e.item.(podview.Pod); {
		case p.IdleFor(s.idleFor, now):
			idle = append(idle, e)
		case p.Activity.State == podview.ActivityUnknown && p.State != podview.Ending:
			unknown++
		}
	}
	if unknown > 0 {
		s.client.Notef("this leaves out %s whose last activity is unknown", output.Count(unknown, "pod"))
	}
	if len(idle) > 0 && operator.State == liveness.Unknown {
		s.client.Notef("DO NOT DELETE these pods unchecked: nothing that you may read tells whether the operator is running, and if it is not, they may be in use")
	}
	return idle, nil
}
