package settings

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const clean = "features:\n  rollouts: false\nwatchers:\n  tty:\n    interval: 5s\n    timeout: 5s\n    concurrency: 8\n"

var spellings = map[string]string{
	"clean":         clean,
	"CRLF":          strings.ReplaceAll(clean, "\n", "\r\n"),
	"BOM":           "\uFEFF" + clean,
	"markers":       "# settings\n---\n" + clean + "---\n# nothing more\n",
	"empty section": clean + "holds:\n",
	"quoted":        "features: {rollouts: 'False'}\nwatchers: {tty: {interval: '5s', timeout: 5000ms, concurrency: \"8\"}}",
	"JSON":          "{\n\t\"features\": {\"rollouts\": false},\n\t\"watchers\": {\"tty\": {\"interval\":\"5s\",\"timeout\":\"5s\",\"concurrency\":8.0}}\n}",
	"anchor":        "features: {rollouts: off}\nwatchers: {tty: {interval: &t 5s, timeout: *t, concurrency: 8}}",
	"merge":         "features: {rollouts: no}\nwatchers: {tty: {<<: [{interval: 5s, timeout: 9s}, {interval: 1s}], timeout: 5s, concurrency: 8}}",
	"merged cycle":  "features: &f {rollouts: false, <<: *f}\nwatchers: {tty: {interval: 5s, timeout: 5s, concurrency: 8}}",
}

func TestDefaults(t *testing.T) {
	want := Settings{
		Features: Features{Holds: true, Rollouts: true, Heartbeats: true, Machines: true, Mirrors: true, Signals: true},
		Watchers: Watchers{
			TTY:       Watcher{Interval: 2 * time.Second, Timeout: time.Second, Concurrency: 64, Burst: 1},
			Heartbeat: Watcher{Interval: 5 * time.Second, Timeout: 5 * time.Second, Concurrency: 8, Burst: 1},
			Instance:  Watcher{Interval: 30 * time.Second, Timeout: 30 * time.Second, Concurrency: 8, Burst: 1},
			Remote:    Watcher{Interval: 30 * time.Second, Timeout: 20 * time.Second, Concurrency: 8, Burst: 1},
			Signal:    Watcher{Interval: 30 * time.Second, Timeout: 10 * time.Second, Concurrency: 16, Burst: 1},
		},
		Holds: Holds{
			Work: "terminal,exec,ssh,port-forward", IdleTimeout: time.Hour, MaxIdleTimeout: 24 * time.Hour, DrainDeadline: time.Hour, MaxDrainDeadline: 24 * time.Hour,
			DrainAbandonedAfter: 2 * time.Minute, UnknownTimeout: 10 * time.Minute, Enforcement: EnforceByBudget,
			OptionalEvictors: Default().Holds.OptionalEvictors, // TestOptionalEvictors says whom it matches.
		},
		Mirrors: Mirrors{Debounce: 500 * time.Millisecond, MaxDelay: 10 * time.Second},
		Machines: Machines{
			Workers: 32, SetWorkers: 4, CreateRate: 100, ProviderRate: 200, ProviderTimeout: 20 * time.Second,
			NotFoundSettle: 30 * time.Second, NotFoundTimeout: 5 * time.Minute, OrphanGracePeriod: 10 * time.Minute,
		},
	}
	assert.Equal(t, want, Default())
	for _, text := range []string{"", "\uFEFF", "# nothing\r\n", "---\n", "{}", "watchers:\n  tty:\n", string(want.YAML())} {
		got, err := Parse("f", []byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestSpellingsReadAlike(t *testing.T) {
	want := Default()
	want.Features.Rollouts = false
	want.Watchers.TTY = Watcher{Interval: 5 * time.Second, Timeout: 5 * time.Second, Concurrency: 8, Burst: 1}
	for name, text := range spellings {
		got, err := Parse("f", []byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestDaysAndChoicesInAnyCaseWorkAsMeant(t *testing.T) {
	for _, choice := range []string{"webhook", "Webhook", "WEBHOOK"} {
		got, err := Parse("f", []byte("holds: {unknownTimeout: 1d, enforcement: "+choice+"}"))
		require.NoError(t, err)
		assert.Equal(t, 24*time.Hour, got.Holds.UnknownTimeout)
		assert.Equal(t, EnforceByWebhook, got.Holds.Enforcement)
	}
}

func TestADeadlineAboveItsMaximumIsRejectedUnlessItIsTheDefault(t *testing.T) {
	_, err := Parse("f", []byte("holds: {drainDeadline: 2d}"))
	assert.ErrorContains(t, err, "holds.drainDeadline: 2d is above holds.maxDrainDeadline, which is 1d")
	_, err = Parse("f", []byte("holds: {maxDrainDeadline: 10m}"))
	assert.NoError(t, err)
}

func TestShortTimesAreAllowed(t *testing.T) {
	got, err := Parse("f", []byte("watchers: {tty: {interval: 50ms}}\nholds: {unknownTimeout: 1s}"))
	require.NoError(t, err)
	assert.Equal(t, 50*time.Millisecond, got.Watchers.TTY.Interval)
	assert.Equal(t, time.Second, got.Holds.UnknownTimeout)
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	_, err := Parse("config.yaml", []byte(`features:
  holds: maybe
  holds: true
watchers:
  tty:
    intervall: 1s
    timeout: 5
    concurrency: 0
holds: [1]
---
holds: {}
`))
	require.EqualError(t, err, `config.yaml:2: features.holds: "maybe" is not a boolean; allowed: true or false
config.yaml:3: features.holds: duplicate key, first set on line 2; allowed: once
config.yaml:6: unknown key "watchers.tty.intervall" (did you mean watchers.tty.interval?); allowed here: interval, timeout, concurrency, rate, burst
config.yaml:7: watchers.tty.timeout: "5" has no unit: write 5s for seconds or 5m for minutes; allowed: a duration from 10ms to 1m
config.yaml:8: watchers.tty.concurrency: "0" is out of range; allowed: a whole number from 1 to 4096
config.yaml:9: holds: found a list; allowed: a section with the keys work, idleTimeout, maxIdleTimeout, drainDeadline, maxDrainDeadline, drainAbandonedAfter, maxHold, optionalEvictors, unknownTimeout, enforcement, autoscalerHints
config.yaml:11: a second YAML document; allowed: one, so remove the --- above this line`)
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"watchers: {tty: {interval: 5}}":      `interval: "5" has no unit: write 5s for seconds`,
		"watchers: {tty: {interval: '5'}}":    `interval: "5" has no unit`,
		"watchers: {tty: {interval: 5 sec}}":  `interval: "5 sec" is not a duration: write 5s`,
		"watchers: {tty: {interval: 1d}}":     `interval: "1d" is out of range; allowed: a duration from 50ms to 1h`,
		"watchers: {tty: {rate: -1}}":         `rate: "-1" is out of range; allowed: a rate from 1/d to 1000000/s, or 0 for no limit`,
		"watchers: {tty: {spread: true}}":     `unknown key "watchers.tty.spread"`,
		"holds: {}\nholds: {}":                "f:2: holds: duplicate key, first set on line 1",
		"holds: {enforcement: webhook.}":      "allowed: one of budget, webhook",
		"machines: {apiServer: }":             `found no value; allowed: an https URL, or ""`,
		"holds: {unknown_timeout: 1m}":        "did you mean holds.unknownTimeout?",
		"watchers: {interval: 1s}":            "did you mean watchers.tty.interval?",
		"watchers.tty.interval: 1s":           "nest the parts",
		"apiVersion: v1":                      "not the ConfigMap",
		"holds: {unknownTimeout: }":           "holds.unknownTimeout: found no value",
		"holds: {unknownTimeout: {a: b}}":     "found a section",
		"holds: {unknownTimeout: -1m}":        "out of range",
		"holds: {unknownTimeout: 31d}":        "allowed: a duration from 1s to 30d",
		"watchers: {tty: {concurrency: 1.5}}": "not a whole number",
		"watchers: {tty: {concurrency: 010}}": "drop the leading zero",
		"holds: {<<: {colour: red}}":          `unknown key "holds.colour"; allowed`,
		"holds:\n\tunknownTimeout: 1m":        "not tabs",
		"holds: {}\n a: b: c":                 "not valid YAML",
		"```yaml\nholds:\n```":                "f:1: remove the Markdown fence",
		"// note\n{}":                         "f:1: start comments with #",
		"holds:\n  unknownTimeout:\u00a01m":   "f:2: replace the non-breaking space",
		"[a]: b":                              "found a list as a key",
		"hello":                               `f:1: found "hello"; allowed: a section with the keys features`,
		`"\e[2J": 1`:                          `unknown key "\x1b[2J"`,
		strings.Repeat("x: 1\n", 60):          "and 10 more problems",
	} {
		_, err := Parse("f", []byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestEveryFieldHasOneKeyOfItsName(t *testing.T) {
	var s Settings
	var fields, names []string
	var walk func(section string, v reflect.Value)
	walk = func(section string, v reflect.Value) {
		if v.Kind() != reflect.Struct {
			fields = append(fields, section)
			return
		}
		for i := range v.NumField() {
			walk(section+"."+strings.ToLower(v.Type().Field(i).Name), v.Field(i))
		}
	}
	walk("", reflect.ValueOf(s))
	for _, k := range s.keys() {
		names = append(names, "."+strings.ToLower(k.Name()))
	}
	// Only the library's watchers can be spread.
	fields = slices.DeleteFunc(fields, func(field string) bool { return strings.HasSuffix(field, ".spread") })
	assert.ElementsMatch(t, fields, names)
}

func TestDocsListEveryKey(t *testing.T) {
	s := Default()
	var want strings.Builder
	want.WriteString("| Key | Default | Allowed | Meaning |\n|---|---|---|---|\n")
	for _, k := range s.keys() {
		fmt.Fprintf(&want, "| `%s` | `%s` | %s | %s |\n", k.Name(), k.Get(), k.Allowed, k.Description)
	}
	page, err := os.ReadFile("../../docs/reference/settings.md")
	require.NoError(t, err)
	assert.Contains(t, string(page), want.String()+"\n", "docs/reference/settings.md needs this table:\n%s", want.String())
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings {
		f.Add([]byte(text))
	}
	f.Add([]byte("&a {holds: *a, <<: [*a, *a]}\n---\nx"))
	f.Add([]byte("holds: {unknownTimeout: 1.5d3h0.25s}"))
	f.Add([]byte("watchers: {tty: {rate: 5000/h, burst: 10}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := Parse("f", data)
		if err != nil {
			for line := range strings.Lines(err.Error()) {
				require.True(t, strings.HasPrefix(line, "f:"), "no file named in %q", line)
			}
			return
		}
		again, err := Parse("f", got.YAML())
		require.NoError(t, err)
		require.Equal(t, got, again)
	})
}
