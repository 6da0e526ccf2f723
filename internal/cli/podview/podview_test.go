package podview

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// webPod is enrolled, five days old, and run by deployment/web.
func webPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: "web-1-a", UID: "u", CreationTimestamp: metav1.NewTime(noon.AddDate(0, 0, -5)),
			Labels: map[string]string{"pod-template-hash": "1", hold.LabelPodUID: "u"}, Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-1", Controller: new(true)}},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

// viewerOf takes the value of each parent's label, or "?" for one that may not be read.
func viewerOf(deployment, namespace string) Viewer {
	v := New(UnknownSettings())
	for source, value := range map[Source]string{{hold.KindDeployment, "team", "web"}: deployment, {hold.KindNamespace, "", "team"}: namespace} {
		if value == "?" {
			v.SetUnread(source.Kind)
		} else if value != "" {
			v.Add(source.Kind, &metav1.ObjectMeta{Namespace: source.Namespace, Name: source.Name, Labels: map[string]string{hold.LabelProtect: value}})
		}
	}
	return v
}

func TestTheNearestLabelIsNamedAndWhatIsUnreadIsHedged(t *testing.T) {
	for _, c := range []struct {
		deployment, namespace string
		enrolled              bool
		state                 State
		says                  string
	}{
		{"all", "true", true, Idle, "=all on deployment/web guards against evictions, rollouts"},
		{"", "true", true, Idle, "=true on namespace/team guards against evictions only"},
		{"false", "all", true, NotOptedIn, "deployment/web has the label holdfast.dev/protect=false"},
		{"", "", false, NotOptedIn, "neither the pod, its Deployment nor its Namespace"},
		{"", "?", true, Idle, "whether deletes are guarded is not known"},
		{"?", "?", false, NotOptedIn, "its Deployment or Namespace, which you may not read"},
		{"?", "all", false, NotEnrolled, "unless it has opted out through its Deployment"},
	} {
		pod := webPod()
		if !c.enrolled {
			delete(pod.Labels, hold.LabelPodUID)
		}
		p := viewerOf(c.deployment, c.namespace).View(pod)
		assert.Equal(t, c.state, p.State, c.says)
		assert.Contains(t, p.Message+p.Guarded(), c.says)
	}
}

func TestOnlyAPodThatIsKnownToBeIdleIsListedAsIdle(t *testing.T) {
	yesterday := metav1.NewTime(noon.Add(-50 * time.Hour))
	for name, c := range map[string]struct {
		condition corev1.PodCondition
		holdUntil time.Time
		cell      string
		listed    bool
	}{
		"never used":          {cell: "never in 5d", listed: true},
		"used lately":         {condition: corev1.PodCondition{Type: hold.ConditionIdle, LastProbeTime: yesterday}, cell: "2d2h ago"},
		"in use":              {condition: corev1.PodCondition{Type: hold.ConditionHeld, Status: corev1.ConditionTrue}, cell: "now"},
		"unreachable":         {condition: corev1.PodCondition{Type: hold.ConditionUnreachable}, cell: "unknown"},
		"just held by hand":   {holdUntil: noon.Add(time.Hour), cell: "never in 5d"},
		"held by hand before": {holdUntil: noon.Add(-time.Hour), cell: "never in 5d", listed: true},
	} {
		pod := webPod()
		pod.Status.Conditions = []corev1.PodCondition{c.condition}
		if !c.holdUntil.IsZero() {
			pod.Annotations[hold.AnnotationHoldUntil] = hold.Timestamp(c.holdUntil)
		}
		p := viewerOf("all", "").View(pod)
		assert.Equal(t, c.cell, p.Activity.Cell(noon), name)
		assert.Equal(t, c.listed, p.IdleFor(72*time.Hour, noon), name)
	}
}
