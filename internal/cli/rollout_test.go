package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

func TestOnlyARefusedDeleteExcusesAMissedProgressDeadline(t *testing.T) {
	look := func(edits ...func(*corev1.Pod)) progress {
		pod := testPod(edits...)
		pod.Labels[hold.LabelProtect] = string(hold.ProtectAll)
		return nativeProgress(workload{
			Source: podview.Source{Kind: hold.KindDeployment, Namespace: "team", Name: "web"}, pods: []corev1.Pod{*pod}, viewer: defaults,
			object: &appsv1.Deployment{Status: appsv1.DeploymentStatus{
				Replicas: 2, UpdatedReplicas: 1, Conditions: []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded"}},
			}},
		}, apiclient.Commands{}, noon)
	}
	waiting := look(held, refused(hold.CauseRollout, "deployment/web"))
	assert.Regexp(t, `1 of 1 pod updated, 1 more to be removed\n  pod dev is held.*\n.*goes on when the hold ends`, strings.Join(waiting.lines, "\n"))
	require.ErrorContains(t, look(held).failure, "exceeded its progress deadline")
	require.Error(t, look(held, refused(hold.CauseDelete, "ann")).failure)
	require.NoError(t, look(recorded(hold.ConditionHeld, hold.ReasonIdle, "", noon), func(p *corev1.Pod) { p.Status.Conditions[1].Status = corev1.ConditionFalse }).failure)

	var f workloadFollower
	require.NoError(t, f.failure(waiting, noon))
	require.NoError(t, f.failure(look(), noon.Add(time.Second)))
	require.Error(t, f.failure(look(), noon.Add(resumeGrace)))
}

func TestAPartitionedRolloutEndsAtItsPartition(t *testing.T) {
	set := &appsv1.StatefulSet{Status: appsv1.StatefulSetStatus{Replicas: 3, AvailableReplicas: 3, UpdatedReplicas: 1}}
	set.Spec.Replicas = new(int32(3))
	for partition, done := range map[int32]bool{0: false, 1: false, 2: true, 9: true} {
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}
		assert.Equal(t, done, nativeProgress(workload{object: set}, apiclient.Commands{}, noon).done, partition)
	}
}
