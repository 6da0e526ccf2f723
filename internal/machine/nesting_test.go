package machine

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func nested(depth int, inner string) string {
	return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
}

func cut(t *testing.T, text string) string {
	out, err := io.ReadAll(&cutBody{ReadCloser: io.NopCloser(iotest.OneByteReader(strings.NewReader(text)))})
	require.NoError(t, err)
	return string(out)
}

func TestOnlyWhatIsTooDeepIsCut(t *testing.T) {
	brackets := `"\\\"` + strings.Repeat("[{", cutDepth) + `\\"`
	assert.Equal(t, nested(cutDepth, brackets), cut(t, nested(cutDepth, brackets)))
	assert.Equal(t, nested(cutDepth, `1,0,2`)+"\n{}", cut(t, nested(cutDepth, `1,{"]":[[]]},2`)+"\n{}"))

	for config, want := range map[string]bool{nested(MaxConfigDepth, brackets): false, nested(MaxConfigDepth+1, ""): true} {
		assert.Equal(t, want, TooDeep(v1alpha1.MachineSpec{ProviderConfig: &runtime.RawExtension{Raw: []byte(config)}}))
	}
}

func TestOnlyMachinesAndSetsAreCut(t *testing.T) {
	for path, want := range map[string]bool{
		"/apis/holdfast.dev/v1alpha1/machines":                            true,
		"/proxy/apis/holdfast.dev/v1alpha1/namespaces/a/machinesets/b":    true,
		"/apis/holdfast.dev/v1alpha1/namespaces/machines/statesnapshots":  false,
		"/apis/cluster.x-k8s.io/v1beta1/namespaces/holdfast.dev/machines": false,
	} {
		assert.Equal(t, want, hasConfig.MatchString(path), path)
	}
}

func FuzzCutNesting(f *testing.F) {
	f.Add(`{"a":[1,"\"]",{}]}`, uint8(cutDepth-1))
	f.Add(`["\\"]`, uint8(cutDepth))
	f.Fuzz(func(t *testing.T, inner string, depth uint8) {
		text := nested(int(depth), inner)
		got := cut(t, text)
		if json.Valid([]byte(text)) {
			require.True(t, json.Valid([]byte(got)), got)
		}
		if strings.Count(text, "[")+strings.Count(text, "{") <= cutDepth {
			require.Equal(t, text, got)
		}
	})
}
