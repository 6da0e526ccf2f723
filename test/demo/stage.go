package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/simnode"
)

// quickScans suits the demo, whose waits are seconds and not minutes.
const quickScans = "watchers: {heartbeat: {interval: 500ms}, instance: {interval: 1s}}\n"

// stage is the cluster that all chapters share.
type stage struct {
	*narrator

	cluster  *controlplane.ControlPlane
	node     *simnode.Node
	operator *operatorproc.Operator
	// undo ends what chapters have started. It runs last to first.
	undo []func()
}

func (s *stage) start(ctx context.Context, progress io.Writer) (err error) {
	s.heading("Starting a cluster")
	s.say("Building holdfast, its tracker, agent and local provider (a first build takes a few minutes)")
	for _, name := range []string{"holdfast", "holdfast-tracker", "holdfast-agent", "holdfast-provider-local"} {
		if _, err := binaries.Build(ctx, name); err != nil {
			return err
		}
	}

	if s.cluster, err = controlplane.Start(ctx, controlplane.Options{Progress: progress}); err != nil {
		return err
	}
	version, err := s.cluster.Clientset.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	s.say("etcd, kube-apiserver and kube-controller-manager are up: Kubernetes %s at %s", version, s.cluster.Config.Host)

	if s.node, err = simnode.Start(ctx, s.cluster, simnode.Options{}); err != nil {
		return err
	}
	s.say("%s is Ready. It is simulated, but its trackers and terminals are real", s.node.Name)

	if s.operator, err = operatorproc.Start(ctx, s.cluster, operatorproc.Options{LeaderElect: true, Webhooks: true, Settings: quickScans}); err != nil {
		return err
	}
	s.say("The operator is ready (PID %d), with only the permissions in config/rbac", s.operator.PID())
	return nil
}

func (s *stage) play(ctx context.Context, c chapter) error {
	s.heading(c.title)
	if _, err := s.cluster.Kubectl(ctx, "create", "namespace", c.name); err != nil {
		return err
	}
	return playSteps(ctx, c.steps(&scene{stage: s, namespace: c.name, sessions: map[string]*simnode.Session{}}))
}

func playSteps(ctx context.Context, steps []step) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) keep(ctx context.Context) error {
	s.say("The cluster stays up until Ctrl-C. In another terminal:")
	_, _ = fmt.Fprintf(s.out, "\nexport KUBECONFIG=%s PATH=%s:\"$PATH\"\nkubectl get pods,pdb,events --all-namespaces\ncurl %s/metrics\n\n",
		shellQuote(s.cluster.Kubeconfig), shellQuote(s.cluster.Assets), s.operator.MetricsURL)
	select {
	case <-ctx.Done():
		return nil
	case <-s.operator.Done():
		return fmt.Errorf("the operator ended:\n%s", s.operator.Tail())
	}
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// stop undoes as much of start as happened.
func (s *stage) stop() error {
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
	if s.operator != nil {
		s.operator.Kill()
	}
	if s.node != nil {
		s.node.Stop()
	}
	if s.cluster == nil {
		return nil
	}
	if err := s.cluster.Stop(); err != nil {
		return err
	}
	s.say("Stopped the cluster and removed its files")
	return nil
}
