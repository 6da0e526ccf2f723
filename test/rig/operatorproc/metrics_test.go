package operatorproc

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSelectMatchesWholeNamesAndLabels(t *testing.T) {
	metrics, err := parseMetrics(`# HELP held Pods that are held.
held{namespace="a",reason="in use"} 1
held{namespace="b",reason="in use"} 2
held_seconds{namespace="a"} 4e+01
`)
	require.NoError(t, err)
	assert.Equal(t, 3.0, metrics.Select("held").Sum())
	assert.Equal(t, 2.0, metrics.Select("held", `reason="in use"`, `namespace="b"`).Sum())
	assert.Empty(t, metrics.Select("held", `space="a"`))
}
