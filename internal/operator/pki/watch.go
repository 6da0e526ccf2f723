package pki

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// watch signals changed whenever one object may have changed, until ctx ends.
// It keeps no copy, since sync reads everything live.
func (k *Keeper) watch(ctx context.Context, list client.ObjectList, key client.ObjectKey, changed chan<- struct{}) {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for {
		// Version 0 starts from what the API server has cached. Asking for the latest
		// instead can time out where etcd does not report its progress.
		from := &client.ListOptions{Namespace: key.Namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
		w, err := k.client.Watch(ctx, list, from, client.MatchingFields{"metadata.name": key.Name})
		// Covers the time without a watch, and so amounts to polling while watches fail.
		signal()
		if err != nil {
			log.FromContext(ctx).V(1).Info("Cannot watch; polling instead", "name", key.Name, "error", err.Error())
		} else {
			cancelStop := context.AfterFunc(ctx, w.Stop)
			for range w.ResultChan() {
				signal()
			}
			cancelStop()
			w.Stop()
		}
		if !sleep(ctx, maxRetry, nil) {
			return
		}
	}
}
