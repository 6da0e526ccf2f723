package uninstall

import (
	"context"
	"errors"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/operator/pki"
)

func (r *run) removeWebhooks(ctx context.Context) error {
	webhooks := &admissionregistrationv1.ValidatingWebhookConfiguration{}
	if err := r.Client.Get(ctx, client.ObjectKey{Name: pki.WebhookConfiguration}, webhooks); err != nil {
		return client.IgnoreNotFound(err)
	}
	return r.remove(ctx, "ValidatingWebhookConfiguration", webhooks)
}

// removeBudgets looks at every budget, since the label of one of ours may have been edited away.
func (r *run) removeBudgets(ctx context.Context, namespace string) error {
	return each(ctx, r, &policyv1.PodDisruptionBudgetList{}, func(budget *policyv1.PodDisruptionBudget) error {
		if hold.BudgetOwner(budget) == nil {
			return nil
		}
		return r.remove(ctx, "PodDisruptionBudget", budget)
	}, client.InNamespace(namespace))
}

// cleanPods looks at every pod for the same reason.
func (r *run) cleanPods(ctx context.Context, namespace string) error {
	return each(ctx, r, &corev1.PodList{}, func(pod *corev1.Pod) error {
		if withdrawal(pod).Empty() {
			return nil
		}
		return r.change("clear the hold's record on Pod "+nameOf(pod), func() error {
			return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
				live := &corev1.Pod{}
				if err := r.Client.Get(ctx, client.ObjectKeyFromObject(pod), live); err != nil {
					return err
				}
				return withdrawal(live).Apply(ctx, r.Client)
			})
		})
	}, client.InNamespace(namespace))
}

func withdrawal(pod *corev1.Pod) *podstatus.Patch {
	patch := podstatus.NewPatch(pod)
	hold.Withdraw(patch, pod, false)
	return patch
}

// removeOwnState deletes the certificates and the Lease, which no manifest lists.
func (r *run) removeOwnState(ctx context.Context) error {
	key := func(name string) client.ObjectKey { return client.ObjectKey{Namespace: r.Namespace, Name: name} }
	lease := &coordinationv1.Lease{}
	err := r.Client.Get(ctx, key(installName), lease)
	if err == nil {
		err = r.remove(ctx, "Lease", lease)
	}
	return errors.Join(
		client.IgnoreNotFound(err),
		r.removeManaged(ctx, "Secret", key(pki.AuthoritySecret), &corev1.Secret{}),
		r.removeManaged(ctx, "Secret", key(pki.TrackerSecret), &corev1.Secret{}),
	)
}
