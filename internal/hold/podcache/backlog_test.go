package podcache

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestABacklogKeepsTheQueueShortAndLosesNoPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := priorityqueue.New[reconcile.Request]("")
		defer queue.ShutDown()
		var backlog Backlog
		waiting := map[reconcile.Request]bool{}
		for i := range 3 * queueDepth {
			pod := setPod("uid")
			pod.Name = strconv.Itoa(i)
			record := NewRecord(pod)
			waiting[record.Key()] = true
			backlog.Add(queue, record)
		}
		time.Sleep(time.Second)
		require.Less(t, queue.Len(), 2*queueDepth)

		login := NewRecord(setPod("uid")).Key()
		queue.Add(login)
		synctest.Wait()
		first, _ := queue.Get()
		assert.Equal(t, login, first)

		for len(waiting) > 0 {
			next, _ := queue.Get()
			require.True(t, waiting[next], next)
			delete(waiting, next)
			queue.Done(next)
		}
	})
}
