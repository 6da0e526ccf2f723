package lifecycle

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func request(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: "team", Name: name}}
}

func recordingSlots(workers int) (*slots, *[]string) {
	s, woken := newSlots(workers), new([]string)
	s.wake = func(req reconcile.Request) { *woken = append(*woken, req.Name) }
	return s, woken
}

// fill asks for n slots in a group, and returns how many it got.
func fill(s *slots, group string, n int) (granted int) {
	for i := range n {
		if s.acquire(request(fmt.Sprint(group, "/", i)), group) {
			granted++
		}
	}
	return granted
}

func TestEachProviderGetsHalfOfTheWorkersSetting(t *testing.T) {
	s, _ := recordingSlots(8)
	assert.Equal(t, 4, fill(s, "a", 20))
	assert.Equal(t, 4, fill(s, "b", 20))
	assert.Equal(t, 8, fill(s, noProvider, 20))
}

func TestManyHungProvidersLeaveAWorkerForAnother(t *testing.T) {
	for _, workers := range []int{2, 3, 32} {
		s, _ := recordingSlots(workers)
		busy := 0
		for i := range 7 + spareWorkers {
			granted := fill(s, fmt.Sprint("hung", i), workers)
			if busy += granted; i < 8 {
				assert.Equal(t, workers/2, granted, "the first eight get their full share")
			}
		}
		assert.Equal(t, 1, fill(s, "healthy", workers))
		assert.Equal(t, workers, fill(s, noProvider, workers))
		assert.LessOrEqual(t, busy+1+workers, s.options().MaxConcurrentReconciles, "every slot has a worker")
	}
}

func TestAProviderRegainsItsShareWhenOthersRecover(t *testing.T) {
	s, woken := recordingSlots(4)
	for i := range 8 {
		fill(s, fmt.Sprint(i), 2)
	}
	require.Equal(t, 1, fill(s, "late", 4))
	s.release(request("0/0"))
	s.release(request("0/1"))
	s.release(request("late/0"))
	assert.Equal(t, []string{"late/1", "late/2"}, *woken)
}

func TestASlotGoesToTheMachineThatHasWaitedLongest(t *testing.T) {
	s, woken := recordingSlots(2)
	require.Equal(t, 1, fill(s, "p", 3))
	require.False(t, s.acquire(request("p/1"), "p"), "asking again keeps its place")
	require.Empty(t, *woken)

	s.release(request("p/0"))
	assert.Equal(t, []string{"p/1"}, *woken)
	assert.False(t, s.acquire(request("p/0"), "p"), "the slot is reserved")
	assert.True(t, s.acquire(request("p/1"), "p"))
}

func TestAnUnusedSlotIsPassedOn(t *testing.T) {
	s, woken := recordingSlots(2)
	fill(s, "p", 5)
	s.release(request("p/2")) // It goes while it waits.
	s.release(request("p/0"))
	s.release(request("p/1"))                              // It goes after it was woken.
	require.True(t, s.acquire(request("p/3"), noProvider)) // It no longer needs the provider.
	assert.Equal(t, []string{"p/1", "p/3", "p/4"}, *woken)

	s.release(request("p/3"))
	s.release(request("p/4"))
	assert.Zero(t, s.total+len(s.tickets)+len(s.taken)+len(s.waiting), "something is left behind")
}

func TestARefusalKeepsTheBackoff(t *testing.T) {
	s, _ := recordingSlots(2)
	limiter, failing := s.options().RateLimiter, request("p/1")
	limiter.When(failing)
	fill(s, "p", 2)
	limiter.Forget(failing)
	assert.Equal(t, 1, limiter.NumRequeues(failing))

	s.release(request("p/0"))
	s.release(failing)
	limiter.Forget(failing)
	assert.Zero(t, limiter.NumRequeues(failing), "a real success ends it")
}
