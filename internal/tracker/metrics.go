package tracker

import (
	"fmt"
	"net/http"
	"sync"
	"time"
)

// metrics writes Prometheus's text format itself, because linking client_golang would take the
// sidecar to its memory limit of 12 MiB. No series has labels, so nothing needs escaping.
type metrics struct {
	mu sync.Mutex
	// processes is nil on a node, whose unauthenticated port must not reveal sessions.
	processes       *int
	scans, failures uint64
	took            time.Duration
}

const processSeries = `# HELP holdfast_tracker_terminal_processes Processes with a controlling terminal at the last scan that succeeded.
# TYPE holdfast_tracker_terminal_processes gauge
holdfast_tracker_terminal_processes %d
`

const scanSeries = `# HELP holdfast_tracker_scan_errors_total Scans that failed.
# TYPE holdfast_tracker_scan_errors_total counter
holdfast_tracker_scan_errors_total %d
# HELP holdfast_tracker_scan_duration_seconds Time taken by scans, failed ones included.
# TYPE holdfast_tracker_scan_duration_seconds summary
holdfast_tracker_scan_duration_seconds_sum %g
holdfast_tracker_scan_duration_seconds_count %d
`

func (m *metrics) observe(took time.Duration, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scans++
	m.took += took
	if err != nil {
		m.failures++
	}
}

func (m *metrics) setProcesses(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.processes = &n
}

func (m *metrics) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	var text []byte
	m.mu.Lock()
	if m.processes != nil {
		text = fmt.Appendf(text, processSeries, *m.processes)
	}
	text = fmt.Appendf(text, scanSeries, m.failures, m.took.Seconds(), m.scans)
	m.mu.Unlock()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(text)
}
