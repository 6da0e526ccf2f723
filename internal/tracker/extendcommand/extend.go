// Package extendcommand asks for more time from inside a pod, through the name of a process.
package extendcommand

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

const (
	// Prefix starts the name of a process that asks for more time. A duration follows. People write it by
	// hand too, so it must never change.
	Prefix = "holdfast:+"
	// Stay is how long the process keeps its name, which is two of the longest gaps between a tracker's scans.
	Stay = 5 * time.Second
	// Shell does the same as Run, in any POSIX shell. Without the last command, a shell may exec sleep and lose the name.
	Shell = "(printf " + Prefix + "30m >/proc/self/comm; sleep 5; :)"

	maxName = 15
)

// Name returns the name that asks for the duration in text.
func Name(text string) (string, error) {
	by, err := duration.Parse(text)
	if err != nil {
		return "", err
	}
	if by < time.Second || by%time.Second != 0 {
		return "", fmt.Errorf("%.60q will not do: ask for a positive number of whole seconds, such as 30m", text)
	}
	spellings := []string{duration.Format(by)}
	for _, unit := range []struct {
		size   time.Duration
		letter string
	}{{time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if by%unit.size == 0 {
			spellings = append(spellings, fmt.Sprint(int64(by/unit.size), unit.letter))
		}
	}
	for _, spelling := range spellings {
		if len(Prefix+spelling) <= maxName {
			return Prefix + spelling, nil
		}
	}
	return "", fmt.Errorf("%.60q does not fit in a process's name: round it to whole minutes, hours or days", text)
}

// Asked returns the duration that a process of this name asks for, as text.
func Asked(name string) (string, bool) {
	text, found := strings.CutPrefix(name, Prefix)
	if !found {
		return "", false
	}
	by, err := duration.Parse(text)
	return strings.TrimSpace(text), err == nil && by > 0 // echo adds a line break
}

// Run gives the process a name from Name, and waits for a tracker to see it. It must be called on the
// process's first thread.
func Run(ctx context.Context, name string) error {
	if err := proc.Rename(name); err != nil {
		return err
	}
	select {
	case <-time.After(Stay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
