package output

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoFormPassesControlCharactersOn(t *testing.T) {
	const text, want = "a\x1bb\u009bc\u202ed\ne\tf", "abcd e f"
	for _, value := range []string{JSON, YAML, JSONPath + "{.items[0]}"} {
		var out strings.Builder
		var f Format
		require.NoError(t, f.Set(value))
		require.NoError(t, f.Print(&out, map[string]any{"kind": "List", "items": []string{text}}))
		assert.Contains(t, out.String(), want, value)
	}
	var out strings.Builder
	Linef(&out, "%s", text)
	table := NewTable(&out)
	table.Row(text, "")
	require.NoError(t, table.Flush())
	assert.Equal(t, want+"\n"+want+"   <none>\n", out.String())
}

func TestCommandQuotesForTheShell(t *testing.T) {
	assert.Equal(t, `kubectl pdb/a 'b;c' 'it'\''s' ''`, Command("kubectl", "pdb/a", "b;c", "it's", ""))
}
