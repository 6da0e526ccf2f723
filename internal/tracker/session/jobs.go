package session

import (
	"sync/atomic"
	"time"
)

// job reads processes, which can block: even a stat file does while its process is stuck in exec.
type job[R any] struct {
	// busy is set while an earlier job on the same state is still running.
	busy *atomic.Bool
	run  func() R
}

// runJobs gives each job a goroutine, and returns the results of those that end in time. A job that hangs
// delays one call and keeps one goroutine.
func runJobs[K comparable, R any](jobs map[K]job[R], timeout time.Duration) map[K]R {
	type result struct {
		key   K
		value R
	}
	done, started := make(chan result, len(jobs)), 0
	for key, j := range jobs {
		if j.busy.CompareAndSwap(false, true) {
			started++
			go func() {
				value := j.run()
				j.busy.Store(false)
				done <- result{key, value}
			}()
		}
	}
	results, late := make(map[K]R, started), time.After(timeout)
	for range started {
		select {
		case r := <-done:
			results[r.key] = r.value
		case <-late:
			for len(done) > 0 {
				r := <-done
				results[r.key] = r.value
			}
			return results
		}
	}
	return results
}
