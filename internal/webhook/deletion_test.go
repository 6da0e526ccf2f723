package webhook_test

import (
	"encoding/json"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/test/rig/fakepods"
)

const kubeSystem = "system:serviceaccount:kube-system:"

var collected = metav1.DeleteOptions{Preconditions: &metav1.Preconditions{}, PropagationPolicy: new(metav1.DeletePropagationBackground)}

// guarded returns a pod of the StatefulSet "db", which wants it updated.
func guarded() (*appsv1.StatefulSet, *corev1.Pod) {
	set := fakepods.Set("db", 1)
	set.Labels[hold.LabelProtect], set.Spec.UpdateStrategy.Type = "all", appsv1.RollingUpdateStatefulSetStrategyType
	return set, fakepods.PodOf(set, 0, "old")
}

func (e *evictions) deleteRequest(pod *corev1.Pod, user string, options metav1.DeleteOptions) admission.Request {
	req := request(e.t, pod.Name, user, nil)
	var err error
	req.OldObject.Raw, err = json.Marshal(fakepods.Get(e.Cluster, pod))
	require.NoError(e.t, err)
	req.Options.Raw, err = json.Marshal(options)
	require.NoError(e.t, err)
	return req
}

// reviewDelete returns the message of a refusal, or "".
func (e *evictions) reviewDelete(req admission.Request) string {
	response := e.deletions.Handle(e.t.Context(), req)
	if response.Allowed {
		return ""
	}
	return response.Result.Message
}

func (e *evictions) delete(pod *corev1.Pod, user string, options metav1.DeleteOptions) string {
	return e.reviewDelete(e.deleteRequest(pod, user, options))
}

func (e *evictions) waiting(pod *corev1.Pod) *hold.Drain {
	return hold.WaitingDeletion(fakepods.Get(e.Cluster, pod), hold.Options{})
}

func TestARefusedDeleteNamesItsCauseUnderEitherKindOfAccount(t *testing.T) {
	for _, c := range []struct {
		user       string
		options    metav1.DeleteOptions
		collection bool
		want       string
	}{
		{user: "ann", options: collected, collection: true, want: "a delete by ann"},
		{user: "system:serviceaccount:team:generic-garbage-collector", want: "a delete by system:serviceaccount:team:generic-garbage-collector"},
		{user: kubeSystem + "statefulset-controller", want: "the rollout of statefulset/db"},
		{user: kubeSystem + "generic-garbage-collector", want: "the deletion of statefulset/db"},
		{user: kubeSystem + "namespace-controller", want: "the deletion of namespace/team"},
		{user: "system:kube-controller-manager", want: "the rollout of statefulset/db"},
		{user: "system:kube-controller-manager", options: collected, want: "the deletion of statefulset/db"},
		{user: "system:kube-controller-manager", collection: true, want: "the deletion of namespace/team"},
	} {
		set, pod := guarded()
		e := newEvictions(t, set, pod)
		req := e.deleteRequest(pod, c.user, c.options)
		if c.collection {
			req.Name = ""
		}
		assert.Contains(t, e.reviewDelete(req), "is held, in use: local user ann")
		assert.Equal(t, c.want, e.waiting(pod).Deletion().String())
	}
}

func TestSomeDeletesAreNeverBlocked(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Pod, *string, *metav1.DeleteOptions){
		"force":         func(_ *corev1.Pod, _ *string, o *metav1.DeleteOptions) { o.GracePeriodSeconds = new(int64(0)) },
		"the scheduler": func(_ *corev1.Pod, user *string, _ *metav1.DeleteOptions) { *user = "system:kube-scheduler" },
		"a taint":       func(_ *corev1.Pod, user *string, _ *metav1.DeleteOptions) { *user = kubeSystem + "node-controller" },
		"a lost node": func(_ *corev1.Pod, user *string, _ *metav1.DeleteOptions) {
			*user = kubeSystem + "pod-garbage-collector"
		},
		"a kubelet": func(_ *corev1.Pod, user *string, _ *metav1.DeleteOptions) { *user = "system:node:worker" },
		"a Machine whose time is up": func(pod *corev1.Pod, _ *string, _ *metav1.DeleteOptions) {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: hold.ConditionRemoval})
		},
	} {
		set, pod := guarded()
		user, options := "ann", metav1.DeleteOptions{}
		edit(pod, &user, &options)
		e := newEvictions(t, set, pod)
		e.polled = e.InUse()
		req := e.deleteRequest(pod, user, options)
		if user == "system:node:worker" {
			req.UserInfo.Groups = []string{"system:nodes"}
		}
		assert.Empty(t, e.reviewDelete(req), name)
		assert.Zero(t, e.probes.Load(), name)
		require.Len(t, e.told, 1, name)
		assert.Equal(t, trackerapi.CauseDelete, e.told[0].Cause, name)
	}
}

func TestAPodWithNoGracePeriodIsStillGuarded(t *testing.T) {
	set, pod := guarded()
	pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
	refusal := newEvictions(t, set, pod).delete(pod, "ann", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	assert.Contains(t, refusal, "To override: kubectl annotate")
}

func TestALongerLastingCauseTakesOverTheSameDeadline(t *testing.T) {
	set, pod := guarded()
	e := newEvictions(t, set, pod)
	e.delete(pod, "ann", metav1.DeleteOptions{})
	since := e.waiting(pod).Since

	e.Clock.Step(time.Minute)
	e.delete(pod, kubeSystem+"statefulset-controller", metav1.DeleteOptions{})
	version := fakepods.Get(e.Cluster, pod).ResourceVersion
	e.Clock.Step(time.Minute)
	e.delete(pod, "ann", metav1.DeleteOptions{})
	assert.Contains(t, e.delete(pod, kubeSystem+"statefulset-controller", metav1.DeleteOptions{}), "at its deadline, 2030-01-01T13:00:01Z")
	assert.Equal(t, version, fakepods.Get(e.Cluster, pod).ResourceVersion, "a write would make the controller try again at once")
	assert.Equal(t, []any{since, hold.CauseRollout}, []any{e.waiting(pod).Since, e.waiting(pod).Cause})

	e.Clock.Step(time.Hour)
	assert.Empty(t, e.delete(pod, kubeSystem+"statefulset-controller", metav1.DeleteOptions{}))
	assert.Equal(t, []trackerapi.Warning{{Kind: trackerapi.WarnEvicting, Cause: trackerapi.CauseRollout, RequestedBy: "statefulset/db", Deadline: e.Clock.Now()}}, e.told)
}

func TestADeleteIsJudgedLiveAndFailsOpen(t *testing.T) {
	set, pod := guarded()
	e := newEvictions(t, set, pod)
	e.polled, e.Fail = e.Idle(), failing("patch")
	assert.NotEmpty(t, e.delete(pod, "ann", metav1.DeleteOptions{}), "a login since the last poll counts, even if nothing can be recorded")

	e.seen = e.Idle()
	assert.Empty(t, e.delete(pod, "ann", metav1.DeleteOptions{}))
	assert.Empty(t, e.told)
	assert.Empty(t, e.reviewDelete(request(t, pod.Name, "ann", nil)), "a request with no pod cannot be judged")
}

func TestADeleteThatTheOwnerDoesNotExplainIsKeptAliveByItsAttempts(t *testing.T) {
	set, _ := guarded()
	pod := fakepods.PodOf(set, 0, "new")
	e := newEvictions(t, set, pod)
	e.delete(pod, kubeSystem+"statefulset-controller", metav1.DeleteOptions{})
	assert.Equal(t, hold.Deletion{Cause: hold.CauseDelete, By: kubeSystem + "statefulset-controller"}, e.waiting(pod).Deletion())
}

func TestANamespacesDeadlineCountsFromItsDeletion(t *testing.T) {
	set, pod := guarded()
	deleted := metav1.Date(2030, 1, 1, 11, 30, 0, 0, time.UTC)
	e := newEvictions(t, set, pod, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "team", DeletionTimestamp: &deleted, Finalizers: []string{"kubernetes"}}})
	e.Fail = func(verb string, _ runtime.Object) error {
		if verb == "patch" {
			return apierrors.NewForbidden(corev1.Resource("pods"), pod.Name, errors.New("the Role is gone"))
		}
		return nil
	}
	assert.Empty(t, e.delete(pod, kubeSystem+"namespace-controller", metav1.DeleteOptions{}), "no deadline can be recorded")
	e.Fail = nil
	assert.Contains(t, e.delete(pod, kubeSystem+"namespace-controller", metav1.DeleteOptions{}), "at its deadline, 2030-01-01T12:30:31Z")
}

func TestADeleteWaitsUntilTheLeaderHasSeenTheLogout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, pod := guarded()
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: hold.ConditionHeld, Status: corev1.ConditionTrue})
		e := newEvictions(t, set, pod)
		e.seen = e.Idle()
		assert.Contains(t, e.delete(pod, "ann", metav1.DeleteOptions{}), "is ending")
		e.Clock.Step(30 * time.Second)
		assert.Empty(t, e.delete(pod, "ann", metav1.DeleteOptions{}), "no leader is running")
	})
}

func TestADeleteWaitsUntilTheLeaderHasSeenTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, pod := guarded()
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: hold.ConditionHeld, Status: corev1.ConditionTrue})
		e := newEvictions(t, set, pod)
		assert.Contains(t, e.delete(pod, "ann", metav1.DeleteOptions{}), "at its deadline")
		e.Clock.Step(time.Hour + 2*time.Second)
		assert.Contains(t, e.delete(pod, "ann", metav1.DeleteOptions{}), "is ending")
		e.Clock.Step(30 * time.Second)
		assert.Empty(t, e.delete(pod, "ann", metav1.DeleteOptions{}), "no leader is running")
	})
}
