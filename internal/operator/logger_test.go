package operator

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

type counted struct{ calls *int }

func (c counted) String() string {
	*c.calls++
	return "dev"
}

func TestFieldsAreEncodedOnlyByALoggerThatLogs(t *testing.T) {
	var out strings.Builder
	var encoded int
	logger := NewLogger(&zap.Options{DestWriter: &out}).WithValues("pod", counted{&encoded}).WithValues("pass", 7)
	logger.V(1).Info("Routine")
	assert.Zero(t, encoded)

	logger.Info("Held")
	assert.Contains(t, out.String(), `"msg":"Held","pod":"dev","pass":7`)
}
