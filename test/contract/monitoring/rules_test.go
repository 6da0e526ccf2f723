//go:build configtools

// Package monitoring tests config/monitoring with Prometheus's own tools. Run it with `make test-config`.
package monitoring

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const configDir = "../../../config/monitoring/"

func tool(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	require.NoError(t, err, "put prometheus, promtool and prometheus-alertmanager on PATH; .ci/run shows how to unpack Debian's packages without starting their services")
	return path
}

func read[T any](t *testing.T, path string) T {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var value T
	require.NoError(t, yaml.Unmarshal(text, &value))
	return value
}

type rule struct{ Alert, Expr string }

func rules(t *testing.T) (all []rule) {
	for _, group := range read[struct {
		Spec struct{ Groups []struct{ Rules []rule } }
	}](t, configDir+"rules.yaml").Spec.Groups {
		all = append(all, group.Rules...)
	}
	require.NotEmpty(t, all)
	return all
}

func TestAlertsFireAndStayQuiet(t *testing.T) {
	t.Parallel()
	const cases = "testdata/rules_test.yaml"
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	spec := read[struct{ Spec json.RawMessage }](t, configDir+"rules.yaml").Spec
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), spec, 0o600))
	out, err := exec.CommandContext(t.Context(), tool(t, "promtool"), "test", "rules", filepath.Join(dir, filepath.Base(cases))).CombinedOutput()
	require.NoError(t, err, "%s", out)

	type check struct {
		Alertname string
		Firing    []json.RawMessage `json:"exp_alerts"`
	}
	type test struct {
		Checks []check `json:"alert_rule_test"`
	}
	fires, quiet := map[string]bool{}, map[string]bool{}
	for _, test := range read[struct{ Tests []test }](t, cases).Tests {
		for _, c := range test.Checks {
			fires[c.Alertname] = fires[c.Alertname] || len(c.Firing) > 0
			quiet[c.Alertname] = quiet[c.Alertname] || len(c.Firing) == 0
		}
	}
	for _, r := range rules(t) {
		assert.True(t, fires[r.Alert] && quiet[r.Alert], "%s needs a case in which it fires and one in which it does not", r.Alert)
	}
}
