package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSignalTest(t *testing.T) {
	const runners = `{"runners": [{"name": "b", "busy": true}, {"name": "idle", "busy": false}, {"name": "a\u001b[2J", "busy": true}]}`
	for name, c := range map[string]struct {
		sample, flags, body string
		edit                []string
		out, err            string
	}{
		"names":   {sample: "runners", flags: "--body -", body: runners, out: "selects 2 names of kind Pod, for a hold:\n  a[2J\n  b\n"},
		"nothing": {sample: "alertmanager", flags: "--body -", body: "[]", out: "signal/overheating selects nothing.\n"},
		"files from Windows": {
			sample: "delete", edit: []string{"\n", "\r\n", "# Deletes", "\uFEFF# Deletes"}, flags: "--body -", body: "\xff\xfe[\x00]\x00", out: "selects nothing",
		},
		"an open window":   {sample: "freeze", flags: "--at 2030-02-02T12:00:00Z", out: "until 2030-02-04T10:00:00+01:00.\nsignal/weekend-freeze selects every Pod"},
		"a closed window":  {sample: "freeze", flags: "--at 2030-02-04T09:00:00Z", out: "nothing. Its next window is from 2030-02-08T22:00:00+01:00"},
		"a failure":        {sample: "runners", flags: "--body - --status 500", body: runners, err: "would be Unknown, and effects would stay as they are: the server answered HTTP 500"},
		"another shape":    {sample: "runners", flags: "--body -", body: "{}", err: "no such key: runners"},
		"no reply":         {sample: "runners", err: "give that file to --body"},
		"a misspelt field": {sample: "runners", edit: []string{"interval:", "intervall:"}, err: `unknown field "spec.http.intervall"`},
		"no name":          {sample: "runners", edit: []string{"busy-runners", ""}, err: "metadata.name"},
		"NoExecute":        {sample: "prometheus", edit: []string{"NoSchedule", "NoExecute"}, err: "never removes anything"},
		"not a Signal":     {sample: "alertmanager-receiver", err: "no manifest with kind: Signal"},
	} {
		t.Run(name, func(t *testing.T) {
			sample, err := os.ReadFile("../../config/samples/signal/" + c.sample + ".yaml")
			require.NoError(t, err)
			file := filepath.Join(t.TempDir(), "signal.yaml")
			require.NoError(t, os.WriteFile(file, []byte(strings.NewReplacer(c.edit...).Replace(string(sample))), 0o600))
			var out strings.Builder
			root := New("holdfast")
			root.SetArgs(append([]string{"signal", "test", file}, strings.Fields(c.flags)...))
			root.SetIn(strings.NewReader(c.body))
			root.SetOut(&out)
			root.SetErr(&out)
			if err := root.ExecuteContext(t.Context()); c.err != "" {
				require.ErrorContains(t, err, c.err)
			} else {
				require.NoError(t, err)
				assert.Contains(t, out.String(), c.out)
			}
		})
	}
}
