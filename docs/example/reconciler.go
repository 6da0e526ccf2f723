package main

import (
	"context"
	"errors"
	"time"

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

// Reconcile does not poll with RequeueAfter, since the poller publishes every change.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	db := &api.Database{}
	if err := r.client.Get(ctx, request.NamespacedName, db); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	switch seen := r.databases.Get(db); {
	case seen.At.IsZero():
		r.databases.PollNow(db) // The object is new, and need not wait for the next sweep.
		return reconcile.Result{}, nil
	case seen.State == watchers.Unknown:
		return reconcile.Result{}, r.report(ctx, db, api.DatabaseStatus{Phase: "Unknown", Error: seen.Err.Error()})
	case seen.State == watchers.Present:
		return reconcile.Result{}, r.report(ctx, db, api.DatabaseStatus{Phase: seen.Value})
	}

	err := r.create(ctx, db)
	if err == nil {
		return reconcile.Result{}, nil
	}
	reportErr := r.report(ctx, db, api.DatabaseStatus{Phase: "Missing", Error: err.Error()})
	if quota, ok := errors.AsType[*cloud.QuotaError](err); ok && reportErr == nil {
		return reconcile.Result{RequeueAfter: max(quota.Wait, time.Second)}, nil
	}
	return reconcile.Result{}, errors.Join(err, reportErr)
}

// create looks again before an action that cannot be undone. Whatever the poller then learns, it publishes.
func (r *reconciler) create(ctx context.Context, db *api.Database) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second) // Refresh would wait out a pause of any length.
	defer cancel()
	if r.databases.Refresh(ctx, db).State != watchers.Absent {
		return ctx.Err()
	}
	created, err := r.sdk.Create(ctx, db.Spec.ID)
	if err == nil {
		r.databases.Set(db, watchers.Present, created.Phase)
	}
	return err
}

func (r *reconciler) report(ctx context.Context, db *api.Database, status api.DatabaseStatus) error {
	if status == db.Status {
		return nil
	}
	patch := client.MergeFrom(db.DeepCopy())
	db.Status = status
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, db, patch))
}
