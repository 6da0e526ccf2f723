package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// A removal is a way to delete the pod of a Deployment that is protected from all of them.
type removal struct {
	name     string
	replicas int32
	// outcome is counted when the pod has outlasted a refusal, and the removal has then finished.
	outcome string
	// perform returns once the removal has finished, and reports whether a delete was refused.
	perform func(*deletes, context.Context, context.Context, *guarded) (refused bool, err error)
}

var removals = []removal{
	{"rollout", 2, "deletes: rollouts that went around a login, and ended after it", (*deletes).roll},
	{"owner", 1, "deletes: deletions of a Deployment that waited for a logout", (*deletes).deleteOwner},
	{"direct", 1, "deletes: held pods deleted after their deadline", (*deletes).deleteDirectly},
}

// deletes makes one Deployment after another, logs in to a pod of each, and has that pod removed. Kubernetes
// sends most of these deletes, so it is the login that checks them.
type deletes struct {
	*world
	removal
	choices *rand.Rand
}

// guarded is a Deployment with a login.
type guarded struct {
	*login
	deployment *appsv1.Deployment
}

func newDeletes(w *world, r removal) *deletes {
	return &deletes{world: w, removal: r, choices: w.random("deletes " + r.name)}
}

func (d *deletes) churn(ctx, faults context.Context) error {
	// With no fault active, a few tries must be enough. The run then fails for lack of the outcome.
	for serial, spare := 0, 3; faults.Err() == nil || (d.counted(d.outcome) == 0 && spare > 0); serial++ {
		if faults.Err() != nil {
			spare--
		}
		g, err := d.begin(ctx, fmt.Sprintf("%s-%d", d.name, serial), trackers[d.choices.IntN(len(trackers))])
		if err != nil {
			return err
		}
		refused, err := d.perform(d, ctx, faults, g)
		if err != nil {
			return err
		}
		if g.excused.Load() {
			d.count("excused: a held pod was deleted while the API server went on without the webhook")
		} else if refused {
			d.count(d.outcome)
		}
		if err := errors.Join(d.remove(ctx, g, metav1.DeletePropagationBackground), d.awaitRemoved(ctx, g)); err != nil {
			return err
		}
		pause(faults, around(d.choices, d.pace(4*time.Second)))
	}
	return nil
}

// begin returns once the operator has recorded the hold, after which no fault of a tracker excuses a delete.
func (d *deletes) begin(ctx context.Context, name string, t tracker) (*guarded, error) {
	g := &guarded{deployment: &appsv1.Deployment{ObjectMeta: optedIn(name, nil), Spec: appsv1.DeploymentSpec{Replicas: &d.replicas}}}
	g.deployment.Labels[hold.LabelProtect] = string(hold.ProtectAll)
	g.deployment.Spec.Selector, g.deployment.Spec.Template = d.podTemplate(name, t)
	if err := d.create(ctx, g.deployment); err != nil {
		return nil, err
	}
	err := await(ctx, "a login to Deployment "+name, func(ctx context.Context) error {
		pods, err := d.podsOf(ctx, name)
		if err != nil || len(pods) == 0 {
			return errors.Join(err, errors.New("it has no pod"))
		}
		g.login, err = d.logins.begin(ctx, pods[0].Name, t, d.kubectlExec)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := d.logins.awaitBudget(ctx, g.login); err != nil {
		return nil, err
	}
	if _, err := d.awaitCondition(ctx, g, hold.ConditionHeld); err != nil {
		return nil, err
	}
	failures, err := d.webhookFailures(ctx)
	g.failuresBefore.Store(&failures)
	return g, err
}

func (d *deletes) roll(ctx, faults context.Context, g *guarded) (bool, error) {
	name := g.deployment.Name
	if err := d.awaitPatch(ctx, object("apps/v1", "Deployment", name), `{"spec": {"template": {"metadata": {"annotations": {"revision": "new"}}}}}`); err != nil {
		return false, err
	}
	replaced := func(except *login) func(context.Context) error {
		return func(ctx context.Context) error {
			pods, err := d.podsOf(ctx, name)
			var updated int32
			for _, pod := range pods {
				if pod.Annotations["revision"] == "new" && running(&pod) {
					updated++
				} else if except == nil || pod.UID != except.uid {
					err = errors.Join(err, fmt.Errorf("pod %s is outdated or not ready", pod.Name))
				}
			}
			return errors.Join(err, unless(updated == d.replicas, "it has %d new pods", updated))
		}
	}
	if err := await(ctx, "the rollout of "+name+" to go around a login", replaced(g.login)); err != nil {
		return false, err
	}
	refused, err := d.stayThenLogOut(ctx, faults, g)
	if err != nil {
		return false, err
	}
	return refused, await(ctx, "the rollout of "+name+" to end after the logout", replaced(nil))
}

func (d *deletes) deleteOwner(ctx, faults context.Context, g *guarded) (bool, error) {
	policies := []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground}
	if err := d.remove(ctx, g, policies[d.choices.IntN(len(policies))]); err != nil {
		return false, err
	}
	refused, err := d.stayThenLogOut(ctx, faults, g)
	if err != nil {
		return false, err
	}
	return refused, d.awaitRemoved(ctx, g)
}

// deleteDirectly is a person who repeats a delete, against one who never logs out.
func (d *deletes) deleteDirectly(ctx, _ context.Context, g *guarded) (refused bool, err error) {
	defer d.logins.end(g.login)
	pod, length := object("v1", "Pod", g.pod), around(d.choices, 6*time.Second).Round(time.Second)
	if err := d.awaitPatch(ctx, pod, `{"metadata": {"annotations": {%q: %q}}}`, hold.AnnotationDrainDeadline, length); err != nil {
		return false, err
	}
	g.limit.Store(new(time.Now().Add(length)))
	err = await(ctx, "the delete of pod "+g.pod+" after its deadline", func(ctx context.Context) error {
		refusal := d.api.Delete(ctx, pod)
		refused = refused || (apierrors.IsForbidden(refusal) && strings.Contains(refusal.Error(), g.pod+" is held"))
		gone, err := d.logins.verify(ctx, g.login)
		return unless(gone, "it is still there: %w", errors.Join(refusal, err))
	})
	return refused, err
}

// stayThenLogOut waits for a refusal first. It reports whether one came before the pod went.
func (d *deletes) stayThenLogOut(ctx, faults context.Context, g *guarded) (bool, error) {
	refused, err := d.awaitCondition(ctx, g, hold.ConditionDelete)
	if err != nil {
		return false, err
	}
	pause(faults, around(d.choices, d.pace(6*time.Second)))
	return refused, d.logins.logOut(ctx, g.login)
}

// awaitCondition returns false if the pod goes first.
func (d *deletes) awaitCondition(ctx context.Context, g *guarded, kind corev1.PodConditionType) (found bool, err error) {
	err = await(ctx, fmt.Sprintf("the condition %s on pod %s", kind, g.pod), func(ctx context.Context) error {
		var pod corev1.Pod
		err := d.api.Get(ctx, key(g.pod), &pod)
		found = podstatus.IsTrue(&pod, kind)
		if found || isGone(err, g.pod) {
			return nil
		}
		return errors.Join(err, errors.New("it is not there"))
	})
	return found, err
}

func (d *deletes) remove(ctx context.Context, g *guarded, policy metav1.DeletionPropagation) error {
	return await(ctx, "the delete of Deployment "+g.deployment.Name, func(ctx context.Context) error {
		return client.IgnoreNotFound(d.api.Delete(ctx, g.deployment, client.PropagationPolicy(policy)))
	})
}

func (d *deletes) awaitRemoved(ctx context.Context, g *guarded) error {
	name := g.deployment.Name
	return await(ctx, "the deletion of Deployment "+name+" to complete", func(ctx context.Context) error {
		pods, err := d.podsOf(ctx, name)
		return errors.Join(err, unless(len(pods) == 0, "it still has %d pods", len(pods)),
			unless(isGone(d.api.Get(ctx, key(name), &appsv1.Deployment{}), name), "it is still there"))
	})
}
