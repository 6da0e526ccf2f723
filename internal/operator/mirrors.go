package operator

import (
	"errors"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-operator/holdfast/internal/controller/mirror"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

func addMirrors(mgr manager.Manager, store *settings.Store, watched *watcherSet, anyKind *kinds.Client, id *identity.Identity) error {
	mirrors, err := mirror.New(store, anyKind, id, mgr.GetConfig(), clock.RealClock{})
	if err != nil {
		return err
	}
	return errors.Join(
		watched.add("remote", mirrors.Watcher, func(w settings.Watchers) settings.Watcher { return w.Remote }),
		onceInstalled(mgr, anyKind, func() bool { return store.Get().Features.Mirrors }, []string{"StateMirror"}, mirrors.Setup),
	)
}
