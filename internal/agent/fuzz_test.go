package agent

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzConfig(f *testing.F) {
	f.Add("checks:\n  - name: Web\n    http: http://127.0.0.1/\n    interval: 5s\ndrain: {command: [sync], timeout: 1m}\n")
	f.Add("\uFEFF---\r\nidleTimeout: &a 1h\r\npollInterval: *a\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseConfig([]byte(text)); err != nil {
			require.NotEmpty(t, err.Error())
			require.NotContains(t, err.Error(), "\x1b", "the file's text reaches a terminal as text")
		}
	})
}
