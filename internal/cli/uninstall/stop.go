package uninstall

import (
	"cmp"
	"context"
	"fmt"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/operator/pki"
)

const (
	stopPoll       = 250 * time.Millisecond
	restartTimeout = 20 * time.Second
)

// checkNamespace fails if the webhooks lead to another namespace, whose operator we would not stop.
func (r *run) checkNamespace(ctx context.Context) error {
	var webhooks admissionregistrationv1.ValidatingWebhookConfiguration
	if err := r.Client.Get(ctx, client.ObjectKey{Name: pki.WebhookConfiguration}, &webhooks); err != nil {
		return client.IgnoreNotFound(err)
	}
	for _, webhook := range webhooks.Webhooks {
		if service := webhook.ClientConfig.Service; service != nil && service.Namespace != r.Namespace {
			return fmt.Errorf("holdfast is installed in %s, not %s: pass --operator-namespace", service.Namespace, r.Namespace)
		}
	}
	return nil
}

// scaleDown scales the operator to zero. The function returned undoes that, even after ctx has ended.
func (r *run) scaleDown(ctx context.Context) (restart func() error, err error) {
	deployment := &appsv1.Deployment{}
	err = r.Client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: installName}, deployment)
	replicas := ptr.Deref(deployment.Spec.Replicas, 0)
	if err != nil || replicas == 0 {
		return func() error { return nil }, client.IgnoreNotFound(err)
	}
	scale := func(ctx context.Context, to int32) error {
		return r.change(fmt.Sprintf("scale Deployment %s to %d", nameOf(deployment), to), func() error {
			patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, to))
			return r.Client.SubResource("scale").Patch(ctx, deployment, patch, client.WithSubResourceBody(&autoscalingv1.Scale{}))
		})
	}
	return func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restartTimeout)
		defer cancel()
		return scale(ctx, replicas)
	}, scale(ctx, 0)
}

// awaitStop waits until no replica can write: a standby serves the webhooks, and a leader may run anywhere.
func (r *run) awaitStop(ctx context.Context) error {
	var lease leaseWatch
	blocker := "the API server has not answered"
	err := wait.PollUntilContextTimeout(ctx, stopPoll, r.StopTimeout, true, func(ctx context.Context) (bool, error) {
		pod, err := r.runningPod(ctx)
		if err != nil {
			return false, err
		}
		var now coordinationv1.Lease
		if err := r.Client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: installName}, &now); client.IgnoreNotFound(err) != nil {
			return false, err
		}
		blocker = cmp.Or(pod, lease.holder(&now, time.Now()))
		return blocker == "", nil
	})
	if err != nil {
		return fmt.Errorf("the operator has not stopped, so nothing was removed: %s: %w", blocker, err)
	}
	return nil
}

// runningPod names a pod of the operator, or returns "". One on a dead node never goes, so it stops
// counting when its grace period is over.
func (r *run) runningPod(ctx context.Context) (string, error) {
	var pods corev1.PodList
	err := r.Client.List(ctx, &pods, client.InNamespace(r.Namespace), client.MatchingLabels{"app.kubernetes.io/name": installName})
	for i := range pods.Items {
		pod := &pods.Items[i]
		if !podstatus.Finished(pod) && (pod.DeletionTimestamp == nil || time.Now().Before(pod.DeletionTimestamp.Time)) {
			return "pod " + nameOf(pod) + " is still there", nil
		}
	}
	return "", err
}

// leaseWatch judges a Lease as a standby does: by how long it has stood still on our own clock.
type leaseWatch struct {
	version string
	since   time.Time
}

// holder says who may still be leading, or returns "".
func (w *leaseWatch) holder(lease *coordinationv1.Lease, now time.Time) string {
	if lease.ResourceVersion != w.version {
		w.version, w.since = lease.ResourceVersion, now
	}
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	if holder == "" || now.Sub(w.since) > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second {
		return ""
	}
	return holder + " holds Lease " + nameOf(lease)
}
