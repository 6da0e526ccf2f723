package bustest

import (
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

// recording returns a queue that calls record before it adds a request to queue. It is a priority queue if
// queue is one, because handlers check for that.
func recording[R comparable](queue workqueue.TypedRateLimitingInterface[R], record func(R)) workqueue.TypedRateLimitingInterface[R] {
	plain := recordingQueue[R]{queue, record}
	if priority, ok := queue.(priorityqueue.PriorityQueue[R]); ok {
		return recordingPriorityQueue[R]{plain, priority}
	}
	return plain
}

type recordingQueue[R comparable] struct {
	workqueue.TypedRateLimitingInterface[R]
	record func(R)
}

func (q recordingQueue[R]) Add(request R) {
	q.record(request)
	q.TypedRateLimitingInterface.Add(request)
}

func (q recordingQueue[R]) AddAfter(request R, delay time.Duration) {
	q.record(request)
	q.TypedRateLimitingInterface.AddAfter(request, delay)
}

func (q recordingQueue[R]) AddRateLimited(request R) {
	q.record(request)
	q.TypedRateLimitingInterface.AddRateLimited(request)
}

type recordingPriorityQueue[R comparable] struct {
	recordingQueue[R]
	priority priorityqueue.PriorityQueue[R]
}

func (q recordingPriorityQueue[R]) AddWithOpts(options priorityqueue.AddOpts, requests ...R) {
	for _, request := range requests {
		q.record(request)
	}
	q.priority.AddWithOpts(options, requests...)
}

func (q recordingPriorityQueue[R]) GetWithPriority() (R, int, bool) {
	return q.priority.GetWithPriority()
}
