package apitime_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/apitime"
)

func stored(t *testing.T, at time.Time) time.Time {
	data, err := json.Marshal(metav1.NewTime(at))
	require.NoError(t, err)
	var read metav1.Time
	require.NoError(t, json.Unmarshal(data, &read))
	return read.Time
}

func TestAStoredStartLengthensAWaitByASecondAtMost(t *testing.T) {
	for _, fraction := range []time.Duration{0, 1, 500 * time.Millisecond, time.Second - 1} {
		start := time.Unix(1_800_000_000, 0).Add(fraction)
		due := start.Add(time.Minute)
		assert.WithinRange(t, stored(t, apitime.RoundUp(start)).Add(time.Minute), due, due.Add(time.Second))
		assert.WithinRange(t, apitime.Deadline(stored(t, start), time.Minute), due, due.Add(time.Second))
	}
}
