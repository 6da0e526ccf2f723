package rollout_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// build makes a set from one word per ordinal: "old", "new" or "-" for a missing pod, followed by
// any of ",unready", ",held", ",terminating", ",fresh" (ready just now) and ",foreign".
func build(words string, first int) (*appsv1.StatefulSet, []corev1.Pod) {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db", UID: "set"}}
	set.Spec.Replicas = new(int32(len(strings.Fields(words))))
	set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: int32(first)}
	set.Spec.MinReadySeconds = 30
	set.Status.UpdateRevision = "new"
	var pods []corev1.Pod
	for i, word := range strings.Fields(words) {
		if word == "-" {
			continue
		}
		revision, _, _ := strings.Cut(word, ",")
		ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-time.Hour))}
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name:            fmt.Sprintf("db-%d", first+i),
			Labels:          map[string]string{appsv1.ControllerRevisionHashLabelKey: revision, "word": word},
			OwnerReferences: []metav1.OwnerReference{{UID: "set", Controller: new(!strings.Contains(word, "foreign"))}},
		}}
		switch {
		case strings.Contains(word, "unready"):
			ready.Status = corev1.ConditionFalse
		case strings.Contains(word, "fresh"):
			ready.LastTransitionTime.Time = now
		case strings.Contains(word, "terminating"):
			pod.DeletionTimestamp = &metav1.Time{}
		}
		pod.Status.Conditions = []corev1.PodCondition{ready}
		pods = append(pods, pod)
	}
	return set, pods
}

func held(pod *corev1.Pod) string {
	if strings.Contains(pod.Labels["word"], "held") {
		return "in use"
	}
	return ""
}

func TestNext(t *testing.T) {
	for name, c := range map[string]struct {
		pods     string
		first    int
		parallel bool
		evict    string
		wait     string
	}{
		"highest ordinal first":            {pods: "old old old", evict: "db-2"},
		"ordinals compare as numbers":      {pods: "old old old", first: 8, evict: "db-10"},
		"a held pod is skipped":            {pods: "old old old,held", evict: "db-1", wait: "pod db-2 is held: in use"},
		"only held pods are left":          {pods: "new old,held new", wait: "pod db-1 is held"},
		"one at a time":                    {pods: "old old old,terminating", wait: "db-2 is terminating"},
		"the replacement must exist":       {pods: "old old -", wait: "db-2 does not exist"},
		"a bad revision stops":             {pods: "old old new,unready", wait: "updated pod db-2 is not ready"},
		"even with more broken pods":       {pods: "old,unready old new,unready", parallel: true, wait: "updated pod db-2 is not ready"},
		"a corrected revision recovers":    {pods: "old old bad,unready", evict: "db-2"},
		"minReadySeconds":                  {pods: "old old new,fresh", wait: "minReadySeconds"},
		"broken pods go first":             {pods: "old,unready old old", evict: "db-0"},
		"ordered sets mend the lowest":     {pods: "old old,unready old,unready", evict: "db-1"},
		"parallel sets mend the highest":   {pods: "old old,unready old,unready", parallel: true, evict: "db-2"},
		"a set that never came up":         {pods: "bad,unready - -", evict: "db-0"},
		"a gap below a broken pod":         {pods: "- old,unready", wait: "db-0 does not exist"},
		"a held broken pod keeps the rest": {pods: "old old,unready,held old", wait: "pod db-1 is held"},
		"another owner's pod is not ours":  {pods: "old old,foreign", wait: "db-1 does not exist"},
		"finished":                         {pods: "new new,held"},
		"scaled to zero":                   {pods: ""},
	} {
		t.Run(name, func(t *testing.T) {
			set, pods := build(c.pods, c.first)
			if c.parallel {
				set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
			}
			plan := rollout.Next(set, pods, held, now)

			var evict, waits string
			if plan.Evict != nil {
				evict = plan.Evict.Name
			}
			for _, wait := range plan.Waits {
				waits += wait.Message
			}
			assert.Equal(t, c.evict, evict)
			assert.Equal(t, c.wait == "", waits == "", waits)
			assert.Contains(t, waits, c.wait)
			assert.Equal(t, c.evict+c.wait == "", plan.Done)
		})
	}
}

func TestNextSaysWhenMinReadySecondsEnds(t *testing.T) {
	set, pods := build("old old new,fresh", 0)
	plan := rollout.Next(set, pods, held, now)
	assert.Equal(t, now.Add(31*time.Second), plan.RecheckAt)
	assert.Equal(t, 2, plan.Outdated)
	assert.NotNil(t, rollout.Next(set, pods, held, plan.RecheckAt).Evict)
}

func TestNextWaitsForAStatusThatMatchesTheSpec(t *testing.T) {
	set, pods := build("old", 0)
	set.Generation = 1
	plan := rollout.Next(set, pods, held, now)
	assert.True(t, plan.Stale)
	assert.Nil(t, plan.Evict)
	assert.False(t, plan.Done)
}

func TestNextCopesWithAnyNumberOfReplicas(t *testing.T) {
	set, pods := build("old", 0)
	set.Spec.Replicas = new(int32(math.MaxInt32))
	assert.Equal(t, "pod db-1 does not exist yet", rollout.Next(set, pods, held, now).Waits[0].Message)
}
