package v1alpha1

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASpecStoredPastValidationKeepsItsGoodFields(t *testing.T) {
	var set MachineSet
	require.NoError(t, json.Unmarshal([]byte(`{"spec": {"replicas": "3", "maxStale": 3000000000, "maxSurge": 2}}`), &set))
	assert.Equal(t, MachineSetSpec{MaxSurge: 2, Unreadable: "maxStale, replicas"}, set.Spec)
	require.NoError(t, json.Unmarshal([]byte(`{"spec": {"replicas": 3}}`), &set))
	assert.Empty(t, set.Spec.Unreadable, "a corrected spec is readable again")

	var provider Provider
	require.NoError(t, json.Unmarshal([]byte(`{"spec": {"url": "https://a.invalid", "maxOrphans": 1.5, "allowedNamespaces": ["*", 1]}}`), &provider))
	assert.Equal(t, ProviderSpec{URL: "https://a.invalid", Unreadable: "allowedNamespaces, maxOrphans"}, provider.Spec)
}

func TestADamagedSnapshotDecodesOnlyIfItsFormatIsKnown(t *testing.T) {
	var spec StateSnapshotSpec
	require.NoError(t, json.Unmarshal([]byte(`{"formatVersion": 2, "size": 1.5}`), &spec))
	assert.Equal(t, StateSnapshotSpec{FormatVersion: 2}, spec)

	for _, version := range []string{`4294967296`, `1.0000000001`, `"2"`} {
		assert.ErrorContains(t, json.Unmarshal([]byte(`{"formatVersion": `+version+`, "size": 1}`), &spec), "formatVersion", version)
	}
}
