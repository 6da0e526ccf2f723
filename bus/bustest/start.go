package bustest

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	// timeout is how long Start and Inject wait for what should happen at once.
	timeout = 30 * time.Second
	// electionWait is how long a manager may take to be elected before it counts as a standby.
	electionWait = 2 * time.Second
	// settleTime lets the runnables of an elected manager begin, which its interface does not report.
	settleTime = 100 * time.Millisecond
	// maxYields is far more than the scheduler needs to run a goroutine that is ready.
	maxYields = 1 << 20
)

// Start runs mgr in the background. The test's cleanup stops the manager and waits for it. An error from the
// manager fails the test, and ends the wait below.
//
// With a manager from [NewManager] or [NewManagerOn], even a wrapped one, Start returns once the watches of
// every controller have synced and every poller runs, that is, every runnable with a method Running() bool
// reports true. If that takes 30 seconds, Start fails the test, so call it from the test's goroutine.
//
// Any other manager does not tell what it runs. Start waits up to 30 seconds for its caches, up to 2 seconds
// for its election, and then a tenth of a second; a standby is no failure. That makes it likely that pollers
// run. To be certain, wait for their Running method.
func Start(t testing.TB, mgr manager.Manager) {
	t.Helper()
	s := &startup{cachesSynced: make(chan struct{}), stopped: make(chan struct{})}
	if err := mgr.Add(s); err != nil {
		t.Errorf("bustest: the manager failed: %v", err)
		return
	}
	// Not t.Context, which would stop the manager ahead of later cleanups.
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer close(s.stopped)
		if err := mgr.Start(ctx); err != nil {
			t.Errorf("bustest: the manager failed: %v", err)
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-s.stopped
	})

	if s.added == nil {
		if s.await(s.cachesSynced, timeout) && s.await(mgr.Elected(), electionWait) {
			s.await(nil, settleTime)
		}
		return
	}
	// A manager that has stopped has already reported the cause.
	if err := s.awaitRunnables(mgr.Elected()); err != nil && !isClosed(s.stopped) {
		t.Fatalf("bustest: %v", err)
	}
}

// startup follows a manager as it starts. It is given to the manager's Add, which reaches a manager of this
// package even through a wrapper, where a type assertion would not.
type startup struct {
	added        *runnables // set by a manager of this package
	cachesSynced chan struct{}
	stopped      chan struct{}
}

// Start is called by any other manager once its caches have synced.
func (s *startup) Start(context.Context) error {
	close(s.cachesSynced)
	return nil
}

func (*startup) NeedLeaderElection() bool { return false }

// await reports whether done was closed within limit, and before the manager stopped.
func (s *startup) await(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-s.stopped:
	case <-time.After(limit):
	}
	return false
}

// awaitRunnables returns an error that names the first thing that does not start in time.
func (s *startup) awaitRunnables(elected <-chan struct{}) error {
	const advice = "check that each kind is in the manager's scheme and can be listed"
	if !s.await(elected, timeout) {
		return fmt.Errorf("the manager's cache has not synced after %s: %s", timeout, advice)
	}
	pollers, controllers := s.added.list()
	for _, c := range controllers {
		if !s.await(c.synced, timeout) {
			return fmt.Errorf("the watches of controller %q have not synced after %s: %s", c.name, timeout, advice)
		}
	}
	for _, p := range pollers {
		if !s.awaitPoller(p) {
			return fmt.Errorf("%T is not running after %s", p, timeout)
		}
	}
	return nil
}

func (s *startup) awaitPoller(p poller) bool {
	deadline := time.Now().Add(timeout)
	for yields := 0; !p.Running(); yields++ {
		switch {
		case isClosed(s.stopped) || time.Now().After(deadline):
			return false
		case yields < maxYields:
			// A sleep would move the clock of a synctest bubble in some runs and not in others.
			runtime.Gosched()
		default:
			time.Sleep(time.Millisecond)
		}
	}
	return true
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
