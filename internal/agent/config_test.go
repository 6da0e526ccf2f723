package agent

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
)

func load(t *testing.T, text string) (Config, error) {
	path := filepath.Join(t.TempDir(), "agent.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return LoadConfig(path)
}

func TestTheSampleConfigLoads(t *testing.T) {
	c, err := LoadConfig("../../config/agent/agent.yaml")
	require.NoError(t, err)
	require.Len(t, c.Checks, 3)
	assert.Equal(t, Check{Name: "SSHReady", TCP: "127.0.0.1:22", Interval: 10 * time.Second, Timeout: 5 * time.Second, SuccessThreshold: 1, FailureThreshold: 3}, c.Checks[1])
}

func TestAnEmptyConfigIsTheDefault(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "checks:\ndrain:\n", "\uFEFF"} {
		c, err := load(t, text)
		require.NoError(t, err, text)
		assert.Equal(t, DefaultConfig(), c)
	}
}

func TestWorkIsAListOfWhatAMachineCanHave(t *testing.T) {
	for _, text := range []string{"work: ssh,cpu,port:5432", "work: [ssh, cpu, port:5432]"} {
		c, err := load(t, text)
		require.NoError(t, err, text)
		assert.EqualValues(t, "ssh,cpu,port:5432", c.Work)
	}
	for _, text := range []string{"work: exec", "work: [port-forward]", "work: gpu", "work: []", "work: port:0"} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "write none, or a list of terminal, ssh, cpu", text)
	}
}

func TestAConfigFromWindowsLoads(t *testing.T) {
	c, err := load(t, "\uFEFFidleTimeout: 1d12h\r\ndrain:\r\n  command:\r\n    - sleep\r\n    - 010\r\n")
	require.NoError(t, err)
	assert.Equal(t, 36*time.Hour, c.IdleTimeout)
	assert.Equal(t, Drain{[]string{"sleep", "010"}, 5 * time.Minute}, c.Drain)
}

func TestChecksShareFieldsThroughMergeKeys(t *testing.T) {
	c, err := load(t, "checks:\n- &a {name: A, tcp: 'a:1', interval: 3s, failureThreshold: 8.0}\n- {<<: *a, name: B, interval: 4s}")
	require.NoError(t, err)
	require.Len(t, c.Checks, 2)
	assert.Equal(t, Check{Name: "B", TCP: "a:1", Interval: 4 * time.Second, Timeout: 5 * time.Second, SuccessThreshold: 1, FailureThreshold: 8}, c.Checks[1])
}

func TestEmptyDocumentsAroundAConfigDoNotCount(t *testing.T) {
	c, err := load(t, "---\n# about\n---\nidleTimeout: 2h\n---\n")
	require.NoError(t, err)
	assert.Equal(t, 2*time.Hour, c.IdleTimeout)
}

func TestACredentialLoadsAsPowerShellSavesItButNotWithAMangledName(t *testing.T) {
	want := agentapi.Credential{
		Server: "https://api.invalid", Token: "t", MachineUID: "u",
		Machine: agentapi.Name{Namespace: "a", Name: "b"}, ServiceAccount: agentapi.Name{Namespace: "c", Name: "d"},
	}
	content, err := json.Marshal(want)
	require.NoError(t, err)
	content, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(append(content, "\r\n"...))
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "credential.json")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	got, err := readCredential(path)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	for _, mangled := range []string{" c ", "c\x00", "\x1b[32mc"} {
		want.ServiceAccount.Namespace = mangled
		content, err = json.Marshal(want)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		_, err = readCredential(path)
		assert.ErrorContains(t, err, "serviceAccount.namespace holds a space")
	}
}

func TestConfigErrorsNameTheFileAndKey(t *testing.T) {
	many := "checks:\n"
	for i := range maxChecks + 1 {
		many += fmt.Sprintf("- {name: C%d, command: [x]}\n", i)
	}
	cases := map[string]string{
		"\nidletimeout: 1h":                  `line 2: unknown key "idletimeout" (did you mean idleTimeout?); allowed here: checks, drain, idleTimeout`,
		"idleTimeout: 30":                    `line 1: idleTimeout: "30" has no unit: write 30s`,
		"idleTimeout: 5 min":                 `line 1: idleTimeout: "5 min" is not a duration: write 5m`,
		"idleTimeout: -1h":                   "line 1: idleTimeout: must be at least 1s",
		"idleTimeout: 1h\nidleTimeout: 2h":   "line 2: idleTimeout: duplicate key, first set on line 1",
		"- a":                                "line 1: found a list; allowed: a section with the keys checks",
		"{}\n---\n{}":                        "line 3: a second YAML document",
		"idleTimeout:\u00a01h\n# a\ndrain:":  "line 1: found \"idleTimeout:\\u00a01h\"; allowed: a section with the keys checks, drain, idleTimeout, pollInterval, work\nline 2: not valid YAML: did not find expected <document start>\nline 1: replace the non-breaking space",
		"checks: [":                          "line 1: not valid YAML",
		"checks: {name: A}":                  "line 1: checks: must be a list",
		"checks: &a [*a]":                    "line 1: checks[0]: found a list; allowed: a section",
		"checks: [{command: [x]}]":           "line 1: checks[0]: name is missing",
		"checks: [{name: A}]":                "line 1: checks[0]: give exactly one",
		"checks: [{name: a b}]":              `line 1: checks[0].name: "a b" cannot name a condition`,
		"checks: [{http: 'localhost:80'}]":   "line 1: checks[0].http: must be a URL",
		"checks: [{tcp: 5432}]":              "line 1: checks[0].tcp: must be a host and port",
		"checks: [{failureThreshold: 0}]":    "line 1: checks[0].failureThreshold: must be a whole number",
		"drain: {command: systemctl stop x}": "line 1: drain.command: must be a list",
		"drain: {command: [echo, {a: b}]}":   "line 1: drain.command[1]: must be text",
		"drain: {timeout: 1m}":               "line 1: drain: command is missing",
		many:                                 "line 34: checks[32]: at most 32",

		"checks: [{name: A, tcp: 'a:1', command: [x]}]": "line 1: checks[0]: give exactly one",
		"checks: [{name: A, command: [x]}, {name: a}]":  "line 1: checks[1].name: another check is named",
	}
	for _, name := range append([]string{"AgentReady", "held", "AgentDrained"}, agentapi.OperatorConditions...) {
		cases["checks: [{name: "+name+"}]"] = "line 1: checks[0].name: " + name + " is reserved"
	}
	for text, want := range cases {
		_, err := load(t, text)
		assert.ErrorContains(t, err, "agent.yaml: "+want, text)
	}
}
