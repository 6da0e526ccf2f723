package operator

import (
	"context"
	"crypto/tls"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/controller/hold/deadline"
	"github.com/holdfast-operator/holdfast/internal/controller/hold/deletion"
	"github.com/holdfast-operator/holdfast/internal/controller/hold/enroll"
	"github.com/holdfast-operator/holdfast/internal/controller/hold/pdb"
	"github.com/holdfast-operator/holdfast/internal/controller/hold/updater"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/apps"
	"github.com/holdfast-operator/holdfast/internal/hold/inuse"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/podwatch"
	"github.com/holdfast-operator/holdfast/internal/hold/terminals"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// holdsPossible is false only if holds and rollouts are both off and we may not watch what they need,
// as after an install without them. Otherwise they run even when off, to clean up after themselves.
func holdsPossible(ctx context.Context, c *kinds.Client, features settings.Features, namespaces []string) (bool, error) {
	if features.Holds || features.Rollouts {
		return true, nil
	}
	for _, resource := range []schema.GroupVersionResource{
		corev1.SchemeGroupVersion.WithResource("pods"),
		appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"),
	} {
		if allowed, err := mayWatch(ctx, c, resource, namespaces); !allowed {
			return false, err
		}
	}
	return true, nil
}

func mayWatch(ctx context.Context, c *kinds.Client, resource schema.GroupVersionResource, namespaces []string) (bool, error) {
	err := c.Require(ctx, kinds.Kind{Resource: resource}, namespaces, "watch")
	if requeue.AsProblem(err) != nil {
		return false, nil //nolint:nilerr // A refusal is the answer.
	}
	return err == nil, err
}

// watchNodes watches them if we may. Holds also work under a role that may only get them.
func watchNodes(ctx context.Context, mgr manager.Manager, c *kinds.Client, pods *podcache.Cache) error {
	allowed, err := mayWatch(ctx, c, corev1.SchemeGroupVersion.WithResource("nodes"), nil)
	if allowed {
		return pods.WatchNodes(ctx, mgr)
	}
	if err == nil && pods.Settings().Get().Features.Holds {
		mgr.GetLogger().Info("Without the right to list and watch nodes, a hold by hand on a Node has no effect, and the do-not-disrupt hint stays on a node that is leaving")
	}
	return err
}

// watchableParents returns the kinds whose label can opt pods in. Holds also work under a role that lacks some.
func watchableParents(ctx context.Context, mgr manager.Manager, c *kinds.Client, namespaces []string) ([]string, error) {
	watchable := []string{hold.KindStatefulSet} // Holds do not start without these.
	for kind, within := range map[string][]string{hold.KindDeployment: namespaces, hold.KindDaemonSet: namespaces, hold.KindNamespace: nil} {
		allowed, err := mayWatch(ctx, c, podcache.ParentResources[kind], within)
		if err != nil {
			return nil, err
		}
		if allowed {
			watchable = append(watchable, kind)
		} else {
			mgr.GetLogger().Info("Without the right to get, list and watch a kind, its labels and annotations have no effect", "kind", kind)
		}
	}
	return watchable, nil
}

// addHolds wires holds and rollouts. secured is nil if the webhooks are off.
func addHolds(ctx context.Context, mgr manager.Manager, store *settings.Store, watched *watcherSet, anyKind *kinds.Client, secured *secured, options Options) (*inuse.Checker, error) {
	parents, err := watchableParents(ctx, mgr, anyKind, options.WatchNamespaces)
	if err != nil {
		return nil, err
	}
	pods, err := podcache.New(ctx, mgr, store, options.WatchNamespaces, parents)
	if err != nil {
		return nil, err
	}
	if err := watchNodes(ctx, mgr, anyKind, pods); err != nil {
		return nil, err
	}
	var nodeTLS *tls.Config
	if secured != nil {
		nodeTLS = secured.keeper.TrackerTLS()
		if err := pods.WatchNodeTrackers(ctx, mgr, options.Namespace); err != nil {
			return nil, err
		}
	}
	tty, err := podwatch.New(pods, nodeTLS)
	if err != nil {
		return nil, err
	}
	if options.LeaderElection {
		if err := beforeTakeover(mgr, options.Namespace, tty.Connect); err != nil {
			return nil, err
		}
	}

	inPods := trackerclient.New(nodeTLS)
	tell := terminals.Through(pods, inPods)
	if secured != nil {
		if err := secured.serveHolds(mgr, pods, tty, tell); err != nil {
			return nil, err
		}
	}
	return &inuse.Checker{Cache: pods, Refresh: tty.Refresh, Clock: clock.RealClock{}}, errors.Join(
		watched.add("tty", tty, func(w settings.Watchers) settings.Watcher { return w.TTY }),
		enroll.Setup(mgr, pods, clock.RealClock{}),
		deadline.Setup(mgr, pods, tty.Get, tty.Topic(), tell, apps.Through(inPods), clock.RealClock{}),
		deletion.Setup(mgr, pods, tty, clock.RealClock{}),
		pdb.Setup(ctx, mgr, pods, tty, clock.RealClock{}, secured != nil),
		updater.Setup(mgr, pods, tty, tty.Topic(), tell, clock.RealClock{}),
	)
}
