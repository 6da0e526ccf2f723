package hold_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/watchers"
)

func TestWhatTheKubeletRunsIsNotWork(t *testing.T) {
	exec := &corev1.ExecAction{}
	probed := corev1.Container{LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: exec}, TimeoutSeconds: 10}}
	started := corev1.Container{Lifecycle: &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: exec}}}
	stopped := corev1.Container{Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: exec}}}
	restarted := stopped
	restarted.LivenessProbe = &corev1.Probe{}

	for name, c := range map[string]struct {
		container  corev1.Container
		in         string
		age        time.Duration
		visit      string
		notRunning bool
		reported   bool
		kubelets   bool
	}{
		"no probe or hook":                    {in: "app"},
		"a probe":                             {container: probed, in: "app", age: 9 * time.Second, kubelets: true},
		"a probe, as a sidecar sees it":       {container: probed, kubelets: true},
		"another container's exec":            {container: probed, in: "shell"},
		"an exec that the API server saw":     {container: probed, in: "app", visit: "exec"},
		"a probe beside a port-forward":       {container: probed, in: "app", visit: "portforward", kubelets: true},
		"an exec whose visit has dropped off": {container: probed, in: "app", reported: true},
		"longer than any probe":               {container: probed, in: "app", age: 15 * time.Second},
		"a long postStart hook":               {container: started, in: "app", age: time.Hour, notRunning: true, kubelets: true},
		"an exec after the postStart hook":    {container: started, in: "app"},
		"preStop runs only in a deleted pod":  {container: stopped, in: "app"},
		"preStop after a failed health check": {container: restarted, in: "app", age: 20 * time.Second, kubelets: true},
	} {
		pod := podWith(text{})
		c.container.Name = "app"
		pod.Spec.Containers = []corev1.Container{c.container, {Name: "shell"}}
		if !c.notRunning {
			running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now.Add(-2 * time.Hour))}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Running: running}}}
		}
		if c.visit != "" {
			pod.Annotations[hold.AnnotationVisits] = visitsJSON(hold.Visit{Verb: c.visit, At: now.Add(-c.age)})
		}
		if c.reported {
			pod.Annotations[hold.AnnotationReport] = `{"sessions": [{"kind": "Exec", "since": "2030-01-01T12:00:00Z"}]}`
		}
		session := watchers.Session{Kind: watchers.SessionExec, Container: c.in, Since: now.Add(-c.age)}
		assert.Equal(t, c.kubelets, hold.KubeletRuns(pod, session, now), name)
		session.Kind = watchers.SessionTerminal
		assert.False(t, hold.KubeletRuns(pod, session, now), name)
	}
}
