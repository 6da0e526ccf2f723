package nodedrain_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/machine/nodedrain"
)

var began = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// pods makes a pod of each word, with the traits that the word contains.
func pods(words string) (made []corev1.Pod) {
	for word := range strings.FieldsSeq(words) {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: word, CreationTimestamp: metav1.NewTime(began.Add(-time.Hour))}}
		for trait, apply := range map[string]func(){
			"daemon":   func() { pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}} },
			"critical": func() { pod.Spec.Priority = new(int32(2_000_001_000)) },
			"mirror":   func() { pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} },
			"finished": func() { pod.Status.Phase = corev1.PodSucceeded },
			"stopping": func() { pod.DeletionTimestamp = &metav1.Time{} },
			"late":     func() { pod.CreationTimestamp.Time = began.Add(time.Second) },
			"tolerant": func() { pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} },
			"picky":    func() { pod.Spec.Tolerations = []corev1.Toleration{{Key: nodedrain.Taint.Key, Value: "true"}} },
			"slow":     func() { pod.Spec.TerminationGracePeriodSeconds = new(int64(300)) },
			"endless":  func() { pod.Spec.TerminationGracePeriodSeconds = new(int64(math.MaxInt64)) },
		} {
			if strings.Contains(word, trait) {
				apply()
			}
		}
		made = append(made, pod)
	}
	return made
}

func names(pods []*corev1.Pod) string {
	var all []string
	for _, pod := range pods {
		all = append(all, pod.Name)
	}
	return strings.Join(all, " ")
}

func TestNext(t *testing.T) {
	deadline := began.Add(10 * time.Minute)
	for name, c := range map[string]struct {
		pods, evict, remove string
		elapsed             time.Duration
		remaining           int
	}{
		"ordinary pods first":          {pods: "critical-daemon critical daemon a b", evict: "a b", remaining: 5},
		"a turn ends when its pods do": {pods: "daemon stopping", remaining: 2},
		"then daemons":                 {pods: "critical-daemon critical daemon", evict: "daemon", remaining: 3},
		"then critical pods":           {pods: "critical-daemon critical", evict: "critical", remaining: 2},
		"mirror and finished stay":     {pods: "mirror finished"},
		"a late arrival is caught":     {pods: "daemon late-tolerant", evict: "late-tolerant", remaining: 2},
		"a tolerant daemon goes once":  {pods: "tolerant-daemon late-tolerant-daemon", evict: "tolerant-daemon", remaining: 1},
		"a value must match too":       {pods: "late-picky-daemon", evict: "late-picky-daemon", remaining: 1},
		"a pod gets its own grace":     {pods: "a slow-daemon", elapsed: 5 * time.Minute, evict: "a", remove: "slow-daemon", remaining: 2},
		"but no sooner than it must":   {pods: "a slow-daemon", elapsed: 5*time.Minute - time.Second, evict: "a", remaining: 2},
		"a huge grace period":          {pods: "endless", remove: "endless", remaining: 1},
	} {
		plan := nodedrain.Next(pods(c.pods), began, deadline, began.Add(c.elapsed))
		assert.Equal(t, c.evict, names(plan.Evict), name)
		assert.Equal(t, c.remove, names(plan.Delete), name)
		assert.Len(t, plan.Remaining, c.remaining, name)
	}
	assert.Equal(t, began.Add(5*time.Minute), nodedrain.Next(pods("a slow"), began, deadline, began).NextDelete)
}

func TestGraceLeftIsCutToTheDeadlineButNeverZero(t *testing.T) {
	pod := &pods("slow")[0]
	assert.EqualValues(t, 300, nodedrain.GraceLeft(pod, began.Add(time.Hour), began))
	assert.EqualValues(t, 60, nodedrain.GraceLeft(pod, began.Add(time.Minute), began))
	assert.EqualValues(t, 1, nodedrain.GraceLeft(pod, began, began.Add(time.Minute)))
}
