package yamlfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type sample struct {
	name  string
	count int
	words []string
	tags  map[string]string
}

func read(text string) (s sample, err error) {
	anything := func(string) error { return nil }
	err = Read([]byte(text), Fields{
		"name": Text(&s.name, nil), "count": Count(&s.count, 99), "words": Words(&s.words, nil), "tags": TextMap(&s.tags, anything, nil),
	}.Read)
	return s, err
}

func TestSpellingsReadAlike(t *testing.T) {
	want := sample{name: "010", count: 10, words: []string{"~", "010"}, tags: map[string]string{"a": "1", "b": ""}}
	for _, text := range []string{
		"name: 010\ncount: 010\nwords: [~, 010]\ntags: {a: 1, b: }",
		"---\n---\nname: &n 010\r\ncount: ' 10 '\r\nwords: [~, *n]\r\ntags: {a: 1, b: ~}\r\n---\n",
		"{\n\t\"name\": \"010\", \"count\": 10.0, \"words\": [\"~\", \"010\"], \"tags\": {\"a\": \"1\", \"b\": null}\n}",
		"<<: [{name: 010, count: 1}, {name: x}]\ncount: 10\nwords: [~, 010]\ntags: {<<: {a: 2, b: }, a: 1}",
		"&all {<<: *all, name: 010, count: 10, words: [~, 010], tags: &t {<<: [*t, *t], a: 1, b: }}",
	} {
		got, err := read(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestAMergeKeyWithTextIsAnOrdinaryKeyOfAMap(t *testing.T) {
	got, err := read("tags: {<<: x}")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"<<": "x"}, got.tags)
}

func TestEveryFaultIsListedWhereItWasWritten(t *testing.T) {
	_, err := read("name: &n x\nnam: y\ncount: *n\nwords:\n- a\n- [b]\ntags: {a: 1, a: 2}\n<<: z")
	assert.EqualError(t, err, `line 2: unknown key "nam" (did you mean name?); allowed here: count, name, tags, words
line 3: count: must be a whole number from 1 to 99
line 6: words[1]: must be text: put it in quotes
line 7: tags["a"]: duplicate key, first set on line 7; allowed: once
line 8: found "z"; allowed: a section with the keys count, name, tags, words`)
}

func TestAListIsGivenUpAfterManyFaults(t *testing.T) {
	got, err := read("words:\n" + strings.Repeat("- []\n", 1000))
	require.Error(t, err)
	assert.Len(t, got.words, maxFaults)
}
