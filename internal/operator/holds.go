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

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/controller/hold/deadline"
	"github.com/holdfast-operator/holdfast/internal/controller/hold/enroll"
	"github.com/holdfast-operator/holdfast/internal/controller/hold/pdb"
	"github.com/holdfast-operator/holdfast/internal/controller/hold/updater"
	"github.com/holdfast-operator/holdfast/internal/hold/inuse"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
	"github.com/holdfast-operator/holdfast/watchers"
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
		if err := c.Require(ctx, kinds.Kind{Resource: resource}, namespaces, "watch"); requeue.AsProblem(err) != nil {
			return false, nil //nolint:nilerr // A refusal is the answer.
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}

// addHolds wires holds and rollouts. secured is nil if the webhooks are off.
func addHolds(ctx context.Context, mgr manager.Manager, store *settings.Store, secured *secured, options Options) (*inuse.Checker, error) {
	pods, err := podcache.New(ctx, mgr, store, options.WatchNamespaces)
	if err != nil {
		return nil, err
	}
	var nodeTLS *tls.Config
	if secured != nil {
		nodeTLS = secured.keeper.TrackerTLS()
		if err := pods.WatchNodeTrackers(ctx, mgr, options.Namespace); err != nil {
			return nil, err
		}
	}
	topic := bus.NewObjectTopic[*corev1.Pod]("pods")
	tty, err := watchers.NewTTYWatcher(watchers.TTYConfig{
		Topic:   topic,
		List:    pods.Probed,
		Locate:  pods.Locate,
		NodeTLS: nodeTLS,
	})
	if err != nil {
		return nil, err
	}

	if secured != nil {
		if err := secured.serveHolds(mgr, pods, tty.Refresh); err != nil {
			return nil, err
		}
	}
	return &inuse.Checker{Cache: pods, Refresh: tty.Refresh, Clock: clock.RealClock{}}, errors.Join(
		addWatcher(mgr, store, "tty", tty, func(w settings.Watchers) settings.Watcher { return w.TTY }),
		enroll.Setup(mgr, pods),
		deadline.Setup(mgr, pods, trackerclient.New(nodeTLS), clock.RealClock{}),
		pdb.Setup(mgr, pods, tty, topic, clock.RealClock{}, secured != nil),
		updater.Setup(mgr, pods, tty, topic, clock.RealClock{}),
	)
}
