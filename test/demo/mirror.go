package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

const networkStatus = `{"status": {"state": {"serial": 9007199254740993, "site": "Zürich"},
"resources": [{"name": "vpn", "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": "vpn"}}]}}`

func mirrorChapter(s *scene) []step {
	return []step{
		s.installMirror,
		s.createNetwork("Created Network prod"),
		s.kubectl("create", "secret", "generic", "vpn", "--from-literal=key=example"),
		func(ctx context.Context) error {
			s.say("Its controller records state that exists nowhere else, and refers to the Secret")
			_, err := s.cluster.Kubectl(ctx, "patch", "network", "prod", "-n", s.namespace, "--subresource=status", "--type=merge", "-p", networkStatus)
			return err
		},
		s.await("a snapshot", func(ctx context.Context) (string, error) {
			names, err := s.cluster.Kubectl(ctx, "get", "statesnapshots", "-n", "backups", "-o", "name")
			if err == nil && names == "" {
				err = errors.New("there is none")
			}
			return "The destination has " + strings.TrimSpace(names), err
		}),
		s.kubectl("delete", "network/prod", "secret/vpn"),
		s.createNetwork("Created Network prod again from its manifest, which has no state"),
		s.holdfastState("restore", "networks"),
		s.kubectl("get", "network", "prod", "-o", "jsonpath={.status.state}"),
		s.kubectl("get", "secret", "vpn"),
		s.kubectl("delete", "statemirror", "networks"),
	}
}

// installMirror reaches the demo's one cluster as it would a second: by a kubeconfig, with config/destination's Role.
func (s *scene) installMirror(ctx context.Context) error {
	root, err := binaries.Root(ctx)
	if err != nil {
		return err
	}
	run := func(commands ...[]string) error {
		for _, args := range commands {
			if _, err := s.cluster.Kubectl(ctx, args...); err != nil {
				return err
			}
		}
		return nil
	}
	samples := filepath.Join(root, "config", "samples", "mirror")
	if err := run(
		[]string{"apply", "-f", filepath.Join(samples, "network-crd.yaml")},
		[]string{"create", "namespace", "backups"},
		[]string{"apply", "-n", "backups", "-k", filepath.Join(root, "config", "destination")},
	); err != nil {
		return err
	}
	kubeconfig, err := s.cluster.ServiceAccountKubeconfig(ctx, "backups", "holdfast-mirror")
	if err != nil {
		return err
	}
	s.say("StateMirror networks copies each Network to a destination: here a namespace, usually a second cluster")
	return run(
		[]string{"create", "secret", "generic", "vault", "-n", operatorproc.Namespace, "--from-file=kubeconfig=" + kubeconfig},
		[]string{"wait", "--for=condition=Established", "crd/networks.example.com"},
		[]string{"apply", "-f", filepath.Join(samples, "mirror.yaml")},
	)
}

func (s *scene) createNetwork(story string) step {
	return s.await("the kind Network", func(ctx context.Context) (string, error) {
		root, err := binaries.Root(ctx)
		if err == nil {
			_, err = s.cluster.Kubectl(ctx, "apply", "-n", s.namespace, "-f", filepath.Join(root, "config", "samples", "mirror", "network.yaml"))
		}
		return story, err
	})
}

// holdfastState shows a state command and its output.
func (s *scene) holdfastState(args ...string) step {
	return func(ctx context.Context) error {
		binary, err := binaries.Build(ctx, "holdfast")
		if err != nil {
			return err
		}
		s.say("$ holdfast state %s", strings.Join(args, " "))
		out, err := exec.CommandContext(ctx, binary, append([]string{"state", "--kubeconfig", s.cluster.Kubeconfig}, args...)...).CombinedOutput()
		if s.quote(string(out)); err != nil {
			return fmt.Errorf("holdfast state: %w", err)
		}
		return nil
	}
}
