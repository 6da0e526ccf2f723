//go:build e2e

package e2e

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestLoginProtectorWorkloadRunsUnchanged(t *testing.T) {
	s := newSandbox(t)
	set := s.newStatefulSet("legacy", 2)
	set.Labels = map[string]string{"login-protector.cybozu.io/protect": "true"}
	set.Annotations = map[string]string{
		"login-protector.cybozu.io/tracker-name": "sessions",
		"login-protector.cybozu.io/tracker-port": "9090",
	}
	tracker := &set.Spec.Template.Spec.Containers[1]
	tracker.Name = "sessions"
	tracker.Args = []string{"--listen=:9090"}
	tracker.StartupProbe.HTTPGet.Port = intstr.FromInt32(9090)
	s.create(set)
	s.waitReady("legacy-0")
	pod := s.waitReady("legacy-1")

	shell := s.login(pod)
	s.waitHeld(pod)
	s.requireEvictionRefused(pod)
	revision := s.changeTemplate("legacy")
	s.waitUpdated("legacy-0", revision)
	s.requireUntouched(pod)

	shell.logout()
	s.waitRolledOut("legacy", revision)
}
