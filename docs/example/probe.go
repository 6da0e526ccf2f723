package main

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/docs/example/internal/api"
	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
	"github.com/holdfast-operator/holdfast/watchers"
)

// prober says what the cloud's answers mean. The value of an observation is the database's phase.
type prober struct{ sdk *cloud.Client }

func (p prober) one(ctx context.Context, db *api.Database) (watchers.State, string, error) {
	found, err := p.sdk.Get(ctx, db.Spec.ID)
	if errors.Is(err, cloud.ErrNotFound) {
		return watchers.Absent, "", nil
	}
	return watchers.Present, found.Phase, obeyQuota(err)
}

// all may call a database Absent because List returns all of them or fails.
func (p prober) all(ctx context.Context, dbs []*api.Database) (map[reconcile.Request]watchers.Observation[string], error) {
	listed, err := p.sdk.List(ctx)
	answers := map[reconcile.Request]watchers.Observation[string]{}
	for _, db := range dbs {
		found := listed[db.Spec.ID]
		answers[reconcile.Request{NamespacedName: client.ObjectKeyFromObject(db)}] = watchers.Observation[string]{State: stateOf(found), Value: found.Phase}
	}
	return answers, obeyQuota(err)
}

func stateOf(db cloud.Database) watchers.State {
	if db.ID == "" || db.Phase == cloud.Deleted {
		return watchers.Absent
	}
	return watchers.Present
}

func obeyQuota(err error) error {
	if quota, ok := errors.AsType[*cloud.QuotaError](err); ok {
		return watchers.RetryAfter(quota.Wait, err)
	}
	return err
}
