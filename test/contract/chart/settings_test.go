//go:build configtools

package chart

import (
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

// spellings are JSON values, good and bad, for each kind of setting.
var spellings = map[string][]string{
	"boolean": {`false`, `"true"`, `"Yes"`, `"OFF"`, `" on "`, `"no"`, `"y"`, `0`, `"maybe"`},
	"choice":  {`"budget"`, `"Webhook"`, `" WEBHOOK "`, `"both"`, `"budget, webhook"`},
	"number":  {`8`, `8.0`, `"8"`, `"8.0"`, `"8.00"`, `"+8"`, `"+08"`, `" 8 "`, `"08"`, `"0x8"`, `"1e1"`, `8.5`, `-8`, `1e30`, `"99999999999999999999"`, `"8s"`},
	"duration": {
		`"0"`, `0`, `"-0"`, `"-0s"`, `"00"`, `"0d"`, `"5s"`, `"+5s"`, `"-5s"`, `"+-5s"`, `" 5s "`, `"5 s"`, `"5S"`, `"5"`, `"5sec"`, `"5.s"`, `".5m"`, `".s"`, `"1.2.3s"`,
		`"1h30m"`, `"30m1h"`, `"1s1s"`, `"1h-1s"`, `"5000000us"`, `"5000000µs"`, `"5000000μs"`, `"1e3s"`, `"s"`, `"d"`, `".d"`, `"+"`, `"1w"`,
		`"1d"`, `"-1d"`, `"1d12h"`, `"0.5d"`, `".01d"`, `"1.d.5s"`, `"12h1d"`, `"1d1d"`, `"1d0"`, `"1dh"`, `"1d+1h"`, `"213504d"`, `"106751d24h"`, `"9999999999h"`,
	},
	"rate": {
		`0`, `"0/m"`, `"00"`, `"-0"`, `10`, `0.5`, `".5"`, `"5."`, `0.00002`, `0.00001`, `1e6`, `1000001`, `1e30`, `1e-30`, `"1e-999"`, `-1`, `"+1"`, `"010"`, `"0x10"`, `"NaN"`, `"Inf"`,
		`"600/m"`, `" 600 / m "`, `"5000/h"`, `"300/15m"`, `"2/2d"`, `"1/24h"`, `"1/86400s"`, `"1/86401s"`, `"0.99/d"`, `"60000000/m"`, `"60000001/m"`,
		`"1/0s"`, `"1/2"`, `"10/"`, `"/s"`, `"10/min"`, `"10/M"`, `"10s"`, `"5,000/h"`,
	},
	"url": {
		`"https://api.example"`, `"HTTPS://api.example:6443/a?b#c"`, `"https://[::1]:6443"`, `"https://10.0.0.1:"`, `"https://:6443"`, `" https://api.example "`,
		`"https://api.example/a@b"`, `"https://bücher.example"`, `"http://api.example"`, `"api.example"`, `"https://"`, `"https:///a"`, `"https:api.example"`,
		`"https://me:secret@api.example"`, `"https://@api.example"`, `"https://api.example:port"`, `"https://a b"`, `"https://[::1"`,
	},
	"ca":       bundleSpellings(),
	"patterns": {`["a*", "b"]`, `[1, true, null]`, `["* "]`, `["*"]`, `["a", "**"]`, `[""]`, `[" "]`, `["a\nb"]`, `["a\tb"]`, `[["a"]]`, `[{"a": "b"}]`, `"a,b"`},
}

func bundleSpellings() (quoted []string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	good := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	lines := strings.SplitAfter(good, "\n")
	for _, text := range []string{
		"system", " System ", "systems", "/etc/ssl/ca.crt", good, "# One\n" + good + "\nTwo\n" + good, strings.ReplaceAll(good, "\n", "\r\n"),
		strings.ReplaceAll(good, "\n", " "), good + good[:200], good[:200] + "\n" + good, strings.Replace(good, lines[3], "", 1), strings.Replace(good, lines[3], "!"+lines[3], 1),
		lines[0] + "-----END CERTIFICATE-----", good + "-----BEGIN PRIVATE KEY-----\nsecretAA\n-----END PRIVATE KEY-----\n",
	} {
		quoted = append(quoted, strconv.Quote(text))
	}
	return quoted
}

// misfits are tried on every setting and section.
var misfits = []string{`null`, `""`, `true`, `5`, `"text"`, `[]`, `["a"]`, `{}`, `{"unknown": 1}`}

type generatedRule struct {
	Kind, Default, Least, Most string
	Choices                    []string
}

// edges returns a setting's extreme values, and those just beyond them.
func (r generatedRule) edges(t *testing.T) (inside, beyond []string) {
	switch r.Kind {
	case "boolean":
		return []string{"false", "true"}, nil
	case "choice":
		return []string{strconv.Quote(r.Choices[0]), strconv.Quote(r.Choices[len(r.Choices)-1])}, nil
	case "number":
		least, err := strconv.Atoi(r.Least)
		require.NoError(t, err)
		most, err := strconv.Atoi(r.Most)
		require.NoError(t, err)
		return []string{r.Least, r.Most}, []string{strconv.Itoa(least - 1), strconv.Itoa(most + 1)}
	case "rate":
		return []string{strconv.Quote(r.Least), strconv.Quote(r.Most)}, nil
	case "duration":
		least, err := duration.Parse(r.Least)
		require.NoError(t, err)
		return []string{strconv.Quote(r.Least), strconv.Quote(r.Most)}, []string{strconv.Quote((least - time.Nanosecond).String()), strconv.Quote(r.Most + "1ns")}
	}
	return nil, nil
}

// edit maps dotted names to JSON values.
type edit map[string]string

// names lists the dotted name of everything in a settings file, sections included.
func names(prefix string, section map[string]any) (all []string) {
	for name, value := range section {
		all = append(all, prefix+name)
		if inside, ok := value.(map[string]any); ok {
			all = append(all, names(prefix+name+".", inside)...)
		}
	}
	return all
}

// edits covers each of the operator's settings alone, and each pair at its extremes, which finds a
// rule between two keys that the generator does not know.
func edits(t *testing.T) []edit {
	var rules struct{ Keys map[string]generatedRule }
	text, err := os.ReadFile(chartDir + "/files/generated/settings.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &rules))
	var defaults map[string]any
	require.NoError(t, yaml.Unmarshal(settings.Default().YAML(), &defaults))

	all := []edit{
		{"unknown": "1"}, {"Holds": "{}"}, {"holds": `{"idletimeout": "1h"}`}, {"watchers": `{"tty.interval": "1s"}`},
		{"holds.drainDeadline": `"1d1ns"`}, {"holds.drainDeadline": `"24h"`},
		{"holds.drainDeadline": `"60m"`, "holds.maxDrainDeadline": `"10m"`}, {"holds.drainDeadline": `"59m"`, "holds.maxDrainDeadline": `"10m"`},
	}
	var extremes []edit
	for _, name := range slices.Sorted(slices.Values(names("", defaults))) {
		rule := rules.Keys[name]
		inside, beyond := rule.edges(t)
		for _, value := range slices.Concat(misfits, spellings[rule.Kind], inside, beyond) {
			all = append(all, edit{name: value})
		}
		for _, value := range inside {
			for _, other := range extremes {
				pair := maps.Clone(other)
				pair[name] = value
				all = append(all, pair)
			}
			extremes = append(extremes, edit{name: value})
		}
	}
	return all
}

// verdict is what the chart makes of some settings: the file that it would write, and its complaints.
type verdict struct{ File, Problems string }

// judge puts the chart's checks in a chart of their own, so that one run of Helm takes every case.
func judge(t *testing.T, all []edit) []verdict {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	for to, from := range map[string]string{"Chart.yaml": "Chart.yaml", "rules.yaml": "files/generated/settings.yaml", "templates/_settings.tpl": "templates/_settings.tpl"} {
		text, err := os.ReadFile(filepath.Join(chartDir, from))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, to), text, 0o600))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "templates/verdicts.yaml"), []byte(`{{- $rules := .Files.Get "rules.yaml" | fromYaml }}
verdicts:
{{- range .Values.cases }}
- {{ dict "file" (toYaml .) "problems" (include "holdfast.settings.problems" (dict "rules" $rules "settings" .)) | toJson }}
{{- end }}`), 0o600))

	cases := make([]map[string]any, len(all))
	for i, e := range all {
		cases[i] = map[string]any{}
		for name, text := range e {
			var value any
			require.NoError(t, json.Unmarshal([]byte(text), &value), text)
			require.NoError(t, unstructured.SetNestedField(cases[i], value, strings.Split(name, ".")...))
		}
	}
	values, err := json.Marshal(map[string][]map[string]any{"cases": cases})
	require.NoError(t, err)
	out, err := helm(t, string(values), "template", dir, "--values=-")
	require.NoError(t, err)
	var result struct{ Verdicts []verdict }
	require.NoError(t, yaml.Unmarshal([]byte(out), &result))
	require.Len(t, result.Verdicts, len(all))
	return result.Verdicts
}

func TestChartRefusesExactlyTheSettingsThatTheOperatorDoes(t *testing.T) {
	t.Parallel()
	all, refused := edits(t), 0
	for i, got := range judge(t, all) {
		_, err := settings.Parse("config.yaml", []byte(got.File))
		if err == nil {
			assert.Empty(t, got.Problems, "the operator takes %v: run make generate, or mend templates/_settings.tpl", all[i])
			continue
		}
		refused++
		named := slices.ContainsFunc(slices.Collect(maps.Keys(all[i])), func(name string) bool { return strings.Contains(got.Problems, "settings."+name) })
		assert.True(t, named, "of %v the operator says %q, and the chart %q: run make generate, or mend templates/_settings.tpl", all[i], err, got.Problems)
		assert.NotContains(t, got.Problems, "secret")
	}
	t.Logf("%d cases, of which %d are refused", len(all), refused)
}

func TestEverySettingAndSpellingReachesTheOperator(t *testing.T) {
	t.Parallel()
	values := "settings:\n  " + strings.ReplaceAll(string(settings.Default().YAML()), "\n", "\n  ")
	assert.Equal(t, settings.Default(), render(t, values).settings(t))

	got := render(t, `{features: {mirrors: false}, settings: {features: {mirrors: "Off"}, holds: {enforcement: Webhook}}}`,
		"--set=settings.holds.maxHold=0,settings.holds.drainDeadline=1.5d,settings.holds.maxDrainDeadline=2d,settings.holds.optionalEvictors={a*,b}").settings(t)
	assert.False(t, got.Features.Mirrors)
	assert.Equal(t, settings.EnforceByWebhook, got.Holds.Enforcement)
	assert.Equal(t, 36*time.Hour, got.Holds.DrainDeadline)
	assert.True(t, got.Holds.OptionalEvictors.Match("anyone"))
}
