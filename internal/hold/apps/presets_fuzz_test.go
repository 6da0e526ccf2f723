package apps_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzOnlyJSONFromAPresetsServerReadsAsIdle(f *testing.F) {
	f.Add(`[{"execution_state": "busy", "last_activity": "2026-12-27T10:00:00Z"}]`, `{"last_activity": "2026-12-27T10:00:00Z", "started": "2026-12-27T09:00:00Z"}`)
	f.Add(`[]`, `{"status": "alive", "lastHeartbeat": 1798365600000}`)
	f.Add(`<html>`, `null`)
	f.Fuzz(func(t *testing.T, list, status string) {
		serve := replies(map[string]string{"/api/kernels": list, "/api/terminals": list, "/api/status": status, "/healthz": status})
		for _, preset := range []string{"jupyter", "code-server"} {
			if session, err := ask(t, preset+":PORT", "", serve); session == nil && err == nil {
				require.True(t, json.Valid([]byte(status)), preset)
			}
		}
	})
}
