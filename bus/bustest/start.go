package bustest

import (
	"context"
	"runtime"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	// timeout is how long Start and Inject wait for what should happen at once.
	timeout = 30 * time.Second
	// syncWait is how long Start waits for all controllers. It is short because a source may be waiting for the test.
	syncWait = 500 * time.Millisecond
	// electionWait is how long a manager may take to be elected before it counts as a standby.
	electionWait = 2 * time.Second
	// settleTime lets the runnables of an elected manager begin, which its interface does not report.
	settleTime = 100 * time.Millisecond
	// maxYields is far more than the scheduler needs to run a goroutine that is ready.
	maxYields = 1 << 20

	syncAdvice = "check that each kind is in the manager's scheme and can be listed"
)

// Start runs mgr in the background. The test's cleanup stops the manager and waits for it. An error from the
// manager fails the test, and ends the wait below.
//
// With a manager from [NewManager] or [NewManagerOn], even a wrapped one, Start waits up to half a second for the
// watches of the controllers to sync, and then up to 30 seconds for each poller to run. It only logs
// those that are late, since they may be waiting for the test. If the manager's own cache does not sync in 30
// seconds, Start fails the test, so call it from the test's goroutine.
//
// A poller may not have listed its targets yet when Start returns. To be sure of them, call its Sweep first.
//
// Any other manager does not tell what it runs. Start waits up to 30 seconds for its caches, up to 2 seconds
// for its election, and then a tenth of a second; a standby is no failure. That makes it likely that pollers
// run. To be certain, wait for their Running method.
func Start(t testing.TB, mgr manager.Manager) {
	t.Helper()
	s := newStartup()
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
	if s.await(mgr.Elected(), timeout) {
		s.awaitRunnables(t)
	} else if !isClosed(s.stopped) { // A manager that has stopped has already reported the cause.
		t.Fatalf("bustest: the manager's cache has not synced after %s: %s", timeout, syncAdvice)
	}
}

// startup follows a manager as it starts. It is given to the manager's Add, which reaches a manager of this
// package even through a wrapper, where a type assertion would not.
type startup struct {
	added        *runnables // set by a manager of this package
	cachesSynced chan struct{}
	stopped      chan struct{}
}

func newStartup() *startup {
	return &startup{cachesSynced: make(chan struct{}), stopped: make(chan struct{})}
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

// awaitRunnables waits for the controllers and the pollers, and logs each that does not start in time.
func (s *startup) awaitRunnables(t testing.TB) {
	t.Helper()
	pollers, controllers := s.added.list()
	deadline := time.Now().Add(syncWait)
	for _, c := range controllers {
		s.await(c.synced, time.Until(deadline))
		if !isClosed(c.synced) && !isClosed(s.stopped) {
			t.Logf("bustest: the watches of controller %q have not synced yet: if they never do, %s", c.name, syncAdvice)
		}
	}
	for _, p := range pollers {
		if !s.awaitPoller(p) && !isClosed(s.stopped) {
			t.Logf("bustest: %T is not running after %s", p, timeout)
		}
	}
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
