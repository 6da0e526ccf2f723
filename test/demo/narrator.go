package main

import (
	"fmt"
	"io"
	"strings"
	"time"
)

type narrator struct {
	out   io.Writer
	start time.Time
}

func (n *narrator) heading(title string) { _, _ = fmt.Fprintf(n.out, "\n== %s\n", title) }

// say prints a line with the time since the start.
func (n *narrator) say(format string, args ...any) {
	_, _ = fmt.Fprintf(n.out, "%6.1fs  %s\n", time.Since(n.start).Seconds(), fmt.Sprintf(format, args...))
}

// quote prints another program's output.
func (n *narrator) quote(text string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		_, _ = fmt.Fprintf(n.out, "           | %s\n", strings.TrimRight(line, " \r\n"))
	}
}
