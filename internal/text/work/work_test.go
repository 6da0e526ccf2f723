package work

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseReadsWhatPeopleType(t *testing.T) {
	for text, want := range map[string]List{
		string(Default):                   Default,
		"Terminal, CPU,\nport:08888,cpu,": "terminal,cpu,port:8888",
		"NONE":                            None,
	} {
		got, err := Parse(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	list := List("port-forward,port:22,port:80")
	assert.Equal(t, []int{22, 80}, list.Ports())
	assert.True(t, list.Has(PortForward))
	assert.False(t, list.Has(Terminal))
}

func TestParseNamesTheBadItem(t *testing.T) {
	for text, want := range map[string]string{
		"": "it is empty", "terminal,gpu": `"gpu"`, "port": `"port"`, "port:0": `"port:0"`, "port:65536": `"port:65536"`, "none,cpu": `"none"`,
		"port:1 port:2 port:3 port:4 port:5 port:6 port:7 port:8 port:9": "more than 8 ports",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestKnownPassesOverLaterKinds(t *testing.T) {
	for text, want := range map[string]List{"exec,gpu,port:80": "exec,port:80", "gpu": None, "none": None} {
		got, err := Known(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	_, err := Known("port:x")
	assert.ErrorContains(t, err, `"port:x"`)
}

func TestWithoutLeavesAList(t *testing.T) {
	assert.Equal(t, List("terminal,exec,ssh"), Default.Without(PortForward))
	assert.Equal(t, None, List(CPU).Without(CPU))
	assert.Empty(t, List("").Without(CPU))
}

func FuzzParse(f *testing.F) {
	f.Add("terminal, port:80")
	f.Fuzz(func(t *testing.T, text string) {
		if list, err := Parse(text); err == nil {
			again, err := Parse(string(list))
			require.NoError(t, err)
			assert.Equal(t, list, again)
		}
	})
}
