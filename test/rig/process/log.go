package process

import (
	"strings"
	"sync"
)

const logLimit = 8 << 20

// Log is an output buffer that is safe for concurrent use. Past 8 MiB it
// keeps only the newest 4 MiB. The zero value is ready to use.
type Log struct {
	mu   sync.Mutex
	data []byte
}

// Write appends p.
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.data = append(l.data, p...)
	if len(l.data) > logLimit {
		l.data = append(l.data[:0], l.data[len(l.data)-logLimit/2:]...)
	}
	return len(p), nil
}

// String returns the contents.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.data)
}

// Tail returns the last n lines.
func (l *Log) Tail(n int) string {
	lines := strings.Split(strings.TrimRight(l.String(), "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
