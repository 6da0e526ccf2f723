package simnode

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// tracker is one tracker container. Its sandbox's lock guards it.
type tracker struct {
	addr     string
	process  *process.Process // nil until it has started
	stopped  bool             // by StopTracker, so it is not restarted
	restarts int32
	failure  error
}

func isTracker(container corev1.Container) bool {
	return container.Name == "holdfast-tracker" || container.Name == "local-session-tracker" ||
		len(container.Command) > 0 && container.Command[0] == "/holdfast-tracker"
}

// runTrackers starts the pod's trackers, and restarts any that died.
func (s *sandbox) runTrackers(ctx context.Context, pod *corev1.Pod) error {
	if unpullable(pod) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, container := range allContainers(pod) {
		if !isTracker(container) {
			continue
		}
		t := s.trackers[container.Name]
		if t == nil {
			port := 8080
			if len(container.Ports) > 0 {
				port = int(container.Ports[0].ContainerPort)
			}
			t = &tracker{addr: s.address.Port(port)}
			s.trackers[container.Name] = t
		}
		if !t.stopped {
			errs = append(errs, s.startTracker(ctx, t))
		}
	}
	return errors.Join(errs...)
}

func (s *sandbox) startTracker(ctx context.Context, t *tracker) error {
	if t.process != nil && !t.process.Exited() {
		return nil
	}
	p, err := process.Start(exec.Command(s.trackerBinary, "--listen", t.addr, "--proc", s.procDir))
	if err == nil {
		if err = p.AwaitHTTP(ctx, http.DefaultClient, "http://"+t.addr+"/readyz"); err != nil {
			p.Kill()
		}
	}
	if t.failure = err; err != nil {
		return err
	}
	if t.process != nil {
		t.restarts++
	}
	t.process = p
	go func() {
		<-p.Done()
		s.resync()
	}()
	return nil
}

func (t *tracker) kill() {
	if t.process != nil {
		t.process.Kill()
	}
}

// FreezeTracker suspends the pod's tracker, which then accepts connections and
// never answers. The pod's status does not change.
func (n *Node) FreezeTracker(pod *corev1.Pod) error {
	return n.eachTracker(pod, func(_ *sandbox, t *tracker) error {
		if err := t.process.Signal(syscall.SIGSTOP); err != nil {
			return err
		}
		return t.process.Await(context.Background(), func(context.Context) error { return suspended(t.process.PID()) })
	})
}

// ThawTracker undoes FreezeTracker.
func (n *Node) ThawTracker(pod *corev1.Pod) error {
	return n.eachTracker(pod, func(_ *sandbox, t *tracker) error { return t.process.Signal(syscall.SIGCONT) })
}

// StopTracker kills the pod's tracker and keeps it down, which frees its port
// for a test's own server. The pod's status does not change.
func (n *Node) StopTracker(pod *corev1.Pod) error {
	return n.eachTracker(pod, func(_ *sandbox, t *tracker) error {
		t.stopped = true
		t.kill()
		return nil
	})
}

// StartTracker undoes StopTracker and blocks until the tracker answers.
func (n *Node) StartTracker(ctx context.Context, pod *corev1.Pod) error {
	return n.eachTracker(pod, func(box *sandbox, t *tracker) error {
		defer box.resync()
		t.stopped = false
		return box.startTracker(ctx, t)
	})
}

// Tracker returns the process of the pod's tracker, for its PID and logs.
func (n *Node) Tracker(pod *corev1.Pod) (p *process.Process, err error) {
	err = n.eachTracker(pod, func(_ *sandbox, t *tracker) error {
		p = t.process
		return nil
	})
	return p, err
}

func (n *Node) eachTracker(pod *corev1.Pod, do func(*sandbox, *tracker) error) error {
	return n.inSandbox(pod, func(box *sandbox) error {
		if len(box.trackers) == 0 {
			return fmt.Errorf("pod %s runs no tracker", box.name)
		}
		for _, t := range box.trackers {
			if t.process == nil {
				return fmt.Errorf("the tracker of pod %s never started: %w", box.name, t.failure)
			}
			if err := do(box, t); err != nil {
				return err
			}
		}
		return nil
	})
}
