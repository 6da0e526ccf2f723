package fieldpath

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func object(t testing.TB) (obj map[string]any) {
	require.NoError(t, json.Unmarshal([]byte(`{
		"metadata": {"annotations": {"example.com/seen": "annotated"}},
		"status": {"at": "now", "null": null, "items": [
			{"type": "A", "at": "first"}, {"type": "B", "at": "second"}, {"type": "Twice"}, {"type": "Twice"}, {"type": {}}, 7
		]}}`), &obj))
	return obj
}

var paths = []struct {
	text    string
	want    any
	problem string
}{
	{text: ".status.at", want: "now"},
	{text: "status.at", want: "now"},
	{text: " {$.status.at} ", want: "now"},
	{text: `['status']["at"]`, want: "now"},
	{text: ".metadata.annotations['example.com/seen']", want: "annotated"},
	{text: `.metadata.annotations['example\.com/seen']`, want: "annotated"},
	{text: `.metadata.annotations.example\.com/seen`, want: "annotated"},
	{text: ".status.items[1].at", want: "second"},
	{text: `.status.items[?(@.type=="A")].at`, want: "first"},
	{text: `.status.items[?(@.type == 'B')].at`, want: "second"},
	{text: ".status.typo"},
	{text: ".status.null.at"},
	{text: ".status.items[6]"},
	{text: `.status.items[?(@.type=="C")].at`},
	{text: `.status.items[?(@.type=="Twice")]`, problem: `more than one item has type "Twice"`},
	{text: ".status.at.deeper", problem: "another type"},
	{text: ".status.items.at", problem: "another type"},
	{text: ".status[0]", problem: "another type"},
}

func TestGet(t *testing.T) {
	for _, c := range paths {
		t.Run(c.text, func(t *testing.T) {
			path, err := Parse(c.text)
			require.NoError(t, err)
			value, found, err := path.Get(object(t))
			if c.problem == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.problem)
			}
			require.Equal(t, c.want, value)
			require.Equal(t, c.want != nil, found)
		})
	}
}

func TestParseSaysWhereAPathGoesWrong(t *testing.T) {
	for text, from := range map[string]string{
		"": ".", "{}": ".", "$": ".", ".a.": ".", ".a..b": "..b", ".a[*]": "[*]", ".a[-1]": "[-1]", ".a[0:2]": "[0:2]",
		".a['b": "['b", ".a b": " b", ".a[?(@.n>1)]": "[?(@.n>1)]", ".a[99999999999999999999]": "[99999999999999999999]",
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, `from "`+from+`" on`, text)
	}
}

func TestOnlyAPathThroughMapsHasKeys(t *testing.T) {
	path, err := Parse(".a['b.c']")
	require.NoError(t, err)
	keys, ok := path.Keys()
	require.True(t, ok)
	require.Equal(t, []string{"a", "b.c"}, keys)

	path, err = Parse(".a[0].b")
	require.NoError(t, err)
	_, ok = path.Keys()
	require.False(t, ok)
}

// FuzzParse checks that a path finds its value in an object that is built to fit it.
func FuzzParse(f *testing.F) {
	for _, c := range paths {
		f.Add(c.text)
	}
	other := object(f)
	f.Fuzz(func(t *testing.T, text string) {
		path, err := Parse(text)
		if err != nil {
			require.False(t, strings.ContainsAny(err.Error(), "\n\x1b"), "the error is one line of plain text")
			return
		}
		require.NotEmpty(t, path.steps)
		require.Equal(t, text, path.String())
		value, found, _ := path.Get(other)
		require.Equal(t, value != nil, found)
		keys, ok := path.Keys()
		if !ok {
			return
		}
		value = "leaf"
		for i := len(keys) - 1; i >= 0; i-- {
			value = map[string]any{keys[i]: value}
		}
		value, _, err = path.Get(value.(map[string]any))
		require.NoError(t, err)
		require.Equal(t, "leaf", value)
	})
}
