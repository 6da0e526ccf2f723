package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWorkIsAListOrTextWithCommas(t *testing.T) {
	for _, value := range []string{"terminal, cpu, port:22", "[terminal, CPU, port:22]", "\n  - terminal\n  - cpu\n  - port:22"} {
		s, err := Parse("config.yaml", []byte("holds:\n  work: "+value))
		require.NoError(t, err, value)
		assert.EqualValues(t, "terminal,cpu,port:22", s.Holds.Work)
	}
	for value, want := range map[string]string{"[gpu]": `"gpu" is no kind of work; allowed: a list of`, "[]": "it is empty", "[{port: 22}]": "config.yaml:2"} {
		_, err := Parse("config.yaml", []byte("holds:\n  work: "+value))
		assert.ErrorContains(t, err, want, value)
	}
}
