package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience limits each wait. Only a run that fails waits this long.
const patience = 4 * time.Minute

// forever is a limit that no run reaches.
const forever = 24 * time.Hour

// secondsPast returns a limit that, counted from start, ends a few seconds from now.
func secondsPast(start time.Time) time.Duration {
	return time.Since(start).Truncate(time.Second) + 7*time.Second
}

// await repeats try until it succeeds.
func await(ctx context.Context, what string, try func(context.Context) error) error {
	for deadline := time.Now().Add(patience); ; {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) || !pause(ctx, 300*time.Millisecond) {
			return fmt.Errorf("gave up waiting for %s: %w", what, err)
		}
	}
}

// unless returns an error if ok is false.
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func every(ctx context.Context, gap time.Duration, do func()) {
	for pause(ctx, gap) {
		do()
	}
}

// around returns from half of d to one and a half times d.
func around(r *rand.Rand, d time.Duration) time.Duration {
	return d/2 + time.Duration(r.Int64N(int64(d)))
}

// each runs do for all items at once, and returns the first error when all are done.
func each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
