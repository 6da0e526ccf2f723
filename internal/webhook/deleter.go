package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/owner"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// The controller manager gives each controller an account, or else runs them all as one user.
const (
	controllerManager = "system:kube-controller-manager"
	controllerPrefix  = "system:serviceaccount:kube-system:"
)

var (
	// neverBlocked remove pods from nodes that are failing, full or gone.
	neverBlocked = []string{
		"system:kube-scheduler", controllerPrefix + "node-controller", controllerPrefix + "pod-garbage-collector",
		controllerPrefix + "taint-eviction-controller", controllerPrefix + "device-taint-eviction-controller",
	}
	workloadControllers = []string{
		controllerManager, controllerPrefix + "replicaset-controller", controllerPrefix + "statefulset-controller",
		controllerPrefix + "daemon-set-controller", controllerPrefix + "job-controller",
	}
)

// deleteReview is one pod's delete, which may be part of a collection's.
type deleteReview struct {
	// pod is as the API server has it now.
	pod        *corev1.Pod
	options    metav1.DeleteOptions
	user       string
	kubelet    bool
	collection bool
	dryRun     bool
}

func readDelete(req admission.Request) (deleteReview, error) {
	r := deleteReview{
		pod: &corev1.Pod{}, user: req.UserInfo.Username, kubelet: slices.Contains(req.UserInfo.Groups, "system:nodes"),
		collection: req.Name == "", dryRun: ptr.Deref(req.DryRun, false),
	}
	if err := json.Unmarshal(req.OldObject.Raw, r.pod); err != nil {
		return r, fmt.Errorf("decode the pod: %w", err)
	}
	if len(req.Options.Raw) > 0 {
		if err := json.Unmarshal(req.Options.Raw, &r.options); err != nil {
			return r, fmt.Errorf("decode the options: %w", err)
		}
	}
	return r, nil
}

// canForce is false for a pod with no grace period. The API server fills that in before it asks us, and every
// delete of the pod then looks forced.
func (r deleteReview) canForce() bool {
	return ptr.Deref(r.pod.Spec.TerminationGracePeriodSeconds, 1) != 0
}

// exempt reports whether the delete must go through, whoever is in the pod.
func (r deleteReview) exempt(now time.Time) bool {
	forced := ptr.Deref(r.options.GracePeriodSeconds, 1) == 0 && r.canForce()
	removal := podstatus.Condition(r.pod, hold.ConditionRemoval)
	machineGoes := removal != nil && !now.Before(removal.LastProbeTime.Time)
	return forced || machineGoes || r.kubelet || slices.Contains(neverBlocked, r.user) || hold.Disruption(r.pod) != "" || r.pod.Spec.NodeName == ""
}

// deletion says why the pod is deleted, as far as the request shows. Under one user for all controllers, only the
// namespace controller deletes a collection, and only the garbage collector sets a precondition and a policy.
func (r deleteReview) deletion() hold.Deletion {
	shared, name := r.user == controllerManager, owner.Name(r.pod)
	switch {
	case r.user == controllerPrefix+"namespace-controller", shared && r.collection:
		return hold.Deletion{Cause: hold.CauseNamespaceDeleted, By: "namespace/" + r.pod.Namespace}
	case name == "":
	case r.user == controllerPrefix+"generic-garbage-collector", shared && r.options.Preconditions != nil && r.options.PropagationPolicy != nil:
		return hold.Deletion{Cause: hold.CauseOwnerDeleted, By: name}
	case !slices.Contains(workloadControllers, r.user):
	case owner.Known(r.pod):
		return hold.Deletion{Cause: hold.CauseRollout, By: name}
	case strings.HasPrefix(name, "job/"):
		return hold.Deletion{Cause: hold.CauseDelete, By: name}
	}
	return hold.Deletion{Cause: hold.CauseDelete, By: r.user}
}

// namespaceLag is how long after a namespace's deletion its controller has surely tried each pod.
const namespaceLag = 30 * time.Second

// refine adds what only the pod's owner or namespace can tell, and returns when the deadline starts.
func (d *Deletion) refine(ctx context.Context, r deleteReview) (hold.Deletion, time.Time) {
	deletion, start := r.deletion(), d.clock.Now() // The probe may have taken seconds, which must not shorten the deadline.
	var err error
	var parent *metav1.ObjectMeta
	switch key := podcache.WorkloadKey(r.pod); {
	case deletion.Cause == hold.CauseRollout:
		var cause hold.Cause
		var sure bool
		if cause, sure, err = owner.Wants(ctx, d.live, r.pod); cause != "" {
			deletion.Cause = cause
		} else if sure && err == nil {
			// The owner shows no reason. If its state could cancel the deadline, each retry would start another.
			deletion = hold.Deletion{Cause: hold.CauseDelete, By: r.user}
		}
	case deletion.Cause == hold.CauseOwnerDeleted && key.Kind == hold.KindDeployment:
		if parent, err = d.cache.LiveParent(ctx, key); parent != nil && parent.DeletionTimestamp == nil {
			deletion.By = "replicaset/" + metav1.GetControllerOfNoCopy(r.pod).Name
		}
	case deletion.Cause == hold.CauseNamespaceDeleted:
		// A tenant could otherwise move from pod to pod, with a new deadline in each.
		if parent, err = d.cache.LiveParent(ctx, podcache.NamespaceKey(r.pod.Namespace)); parent != nil && parent.DeletionTimestamp != nil {
			start = slices.MinFunc([]time.Time{start, parent.DeletionTimestamp.Add(namespaceLag)}, time.Time.Compare)
		}
	}
	if err != nil {
		log.FromContext(ctx).Info("Could not read the owner or namespace of a pod that is being deleted", "cause", err.Error())
	}
	return deletion, start
}
