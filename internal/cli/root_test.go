package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMisspeltSubcommandFails(t *testing.T) {
	execute := func(args ...string) (string, error) {
		var out strings.Builder
		root := New("holdfast")
		root.SetArgs(args)
		root.SetOut(&out)
		root.SetErr(&out)
		err := root.ExecuteContext(t.Context())
		return out.String(), err
	}
	for _, parent := range New("holdfast").Commands() {
		if parent.HasSubCommands() {
			out, err := execute(parent.Name())
			require.NoError(t, err)
			assert.Contains(t, out, "Available Commands")
			_, err = execute(parent.Name(), "nonsense")
			assert.ErrorContains(t, err, `unknown command "nonsense" for "holdfast `+parent.Name()+`": use `+parent.Commands()[0].Name())
		}
	}
}
