package reaper

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// plan is a policy that has been checked against the cluster and can be carried out.
type plan struct {
	policy    *v1alpha1.HeartbeatPolicy
	groupKind schema.GroupKind
	kind      kinds.Kind
	selector  string
	timing    heartbeat.Timing
	maxStale  intstr.IntOrString
	source    heartbeat.Source
	// leaseNamespaces is where the Leases of a lease source are. None means everywhere.
	leaseNamespaces []string
}

// newPlan returns a requeue.Problem for anything that the policy's author or an admin must mend.
func newPlan(ctx context.Context, c *kinds.Client, policy *v1alpha1.HeartbeatPolicy) (*plan, error) {
	spec := policy.Spec
	if spec.Unreadable != "" {
		return nil, requeue.Invalid("spec: a value of the wrong type or size is in %s", spec.Unreadable)
	}
	p := &plan{policy: policy.DeepCopy(), groupKind: spec.Target.GroupKind()}
	selector, err := spec.Target.LabelSelector()
	if err != nil {
		return nil, requeue.Invalid("spec.target.selector: %v", err)
	}
	p.selector = selector.String()
	if p.timing, err = heartbeat.ParseTiming(spec.Timing); err != nil {
		return nil, requeue.Invalid("spec.%v", err)
	}
	if err := checkLimits(spec); err != nil {
		return nil, err
	}
	p.maxStale = *spec.MaxStale
	if p.source, err = heartbeat.NewSource(spec.Heartbeat); err != nil {
		return nil, requeue.Invalid("spec.heartbeat: %v", err)
	}
	if p.kind, err = c.Find(ctx, spec.Target.APIVersion, spec.Target.Kind); apierrors.IsServiceUnavailable(err) {
		// An aggregated API can stay down for long while the policy's own status can still be written.
		return nil, requeue.Waiting(heartbeat.ReasonObservationBroken, "Nothing is marked or deleted: "+err.Error())
	} else if err != nil {
		return nil, err
	}
	if !p.kind.Namespaced && len(spec.Target.Namespaces) > 0 {
		return nil, requeue.Invalid("spec.target.namespaces: %s is cluster-scoped, so remove the field", p.kind.Name)
	}
	if lease := spec.Heartbeat.Lease; lease != nil {
		if p.leaseNamespaces, err = heartbeat.LeaseNamespaces(lease, spec.Target, p.kind.Namespaced); err != nil {
			return nil, requeue.Invalid("spec.heartbeat.lease: %v", err)
		}
	}
	return p, p.checkAccess(ctx, c)
}

// checkLimits repeats the CRD's validation, for a policy that was stored without it. A limit that is misread
// would delete too much, or delete nothing and not say why.
func checkLimits(spec v1alpha1.HeartbeatPolicySpec) error {
	switch {
	case !v1alpha1.IsCountOrShare(spec.MaxStale):
		return requeue.Invalid("spec.maxStale: write a count such as 3, or a share from 0%% to 100%%")
	case spec.MaxConcurrent < 1:
		return requeue.Invalid("spec.maxConcurrent: write a count of at least 1")
	case spec.Action != v1alpha1.ActionReport && spec.Action != v1alpha1.ActionDelete:
		return requeue.Invalid("spec.action: write Report or Delete")
	}
	return nil
}

func (p *plan) checkAccess(ctx context.Context, c *kinds.Client) error {
	verbs := []string{"get", "list", "watch", "patch"}
	if p.policy.Spec.Action == v1alpha1.ActionDelete {
		verbs = append(verbs, "delete")
	}
	if err := c.Require(ctx, p.kind, p.policy.Spec.Target.Namespaces, verbs...); err != nil || p.policy.Spec.Heartbeat.Lease == nil {
		return err
	}
	return c.Require(ctx, heartbeat.LeaseKind, p.leaseNamespaces, "get", "list", "watch")
}
