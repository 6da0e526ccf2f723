package signal

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

// One stored Signal that fails to decode would fail the list of them all.
func FuzzAStoredSpecGivesAPlanOrAnError(f *testing.F) {
	for _, spec := range []string{
		`{"http": {"url": "http://127.0.0.1:1/"}, "select": "body.names", "target": {"apiVersion": "v1", "kind": "Node"}, "maxAffected": "40%",
			"effect": {"labels": {"a": "b"}, "taint": {"key": "a", "effect": "NoSchedule"}, "condition": {"type": "A"}}, "for": "1m"}`,
		`{"schedule": {"cron": "0 22 * * 5", "duration": "60h"}, "target": {"apiVersion": "v1", "kind": "Pod", "selector": {}}, "effect": {"hold": true}}`,
		`{"maxAffected": 1e30}`,
	} {
		f.Add([]byte(spec))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		var fields map[string]json.RawMessage
		if json.Unmarshal(stored, &fields) != nil {
			return
		}
		var spec v1alpha1.SignalSpec
		require.NoError(t, json.Unmarshal(stored, &spec))
		plan, err := NewPlan("a", spec)
		require.True(t, plan != nil || err != nil)
	})
}
