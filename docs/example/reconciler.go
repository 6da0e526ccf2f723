package main

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/docs/example/internal/api"
	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
	"github.com/holdfast-operator/holdfast/watchers"
)

type reconciler struct {
	client    client.Client
	sdk       *cloud.Client
	databases *poller
}

// Reconcile never asks to be requeued, since the poller publishes every change.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	db := &api.Database{}
	if err := r.client.Get(ctx, request.NamespacedName, db); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	seen := r.databases.Get(db)
	if seen.At.IsZero() {
		r.databases.PollNow(db) // The object is new, and need not wait for the next sweep.
		return reconcile.Result{}, nil
	}
	if seen.State == watchers.Absent {
		seen = r.databases.Refresh(ctx, db) // Look again before an action that cannot be undone.
	}

	status := api.DatabaseStatus{Phase: seen.Value}
	switch seen.State {
	case watchers.Unknown:
		status = api.DatabaseStatus{Phase: "Unknown", Error: seen.Err.Error()}
	case watchers.Absent:
		created, err := r.sdk.Create(ctx, db.Spec.ID)
		if err != nil {
			return reconcile.Result{}, err
		}
		r.databases.Set(db, watchers.Present, created.Phase)
		status.Phase = created.Phase
	}
	if status == db.Status {
		return reconcile.Result{}, nil
	}
	patch := client.MergeFrom(db.DeepCopy())
	db.Status = status
	return reconcile.Result{}, client.IgnoreNotFound(r.client.Status().Patch(ctx, db, patch))
}
