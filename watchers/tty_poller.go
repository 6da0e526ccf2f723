package watchers

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerclient"
)

// PodRecord stands for one version of a pod, in less memory than a corev1.Pod. It must never change, and
// should be a pointer.
type PodRecord interface {
	comparable
	GetNamespace() string
	GetUID() types.UID
	GetResourceVersion() string
	// Pod returns what TTYConfig's functions need of the pod, and its containers' statuses.
	Pod() *corev1.Pod
}

// NewTTYPoller is [NewTTYWatcher] for large clusters. topic and list take the place of those in config.
//
// The pods that only their node's tracker is asked about are probed together, in one call for each node. They
// are then probed again only when what that tracker sees of them changes, when their records change, and
// every ten minutes. So call [Poller.PollKey] when Locate has a new answer for an unchanged pod. The LastActive of a
// session that does not count as work may be as old as the last probe.
//
// A tracker that has nothing to report says so every ten intervals, and at least every 20 seconds. One that cannot
// report changes is asked in each interval, and those requests have Concurrency slots of their own. Once either fails
// to answer, its pods are probed in each sweep again.
func NewTTYPoller[T PodRecord](topic *bus.Topic[reconcile.Request, T], list func(context.Context) ([]T, error), config TTYConfig) (*Poller[reconcile.Request, T, []Session], error) {
	prober, err := newTTYProber(config)
	if err != nil {
		return nil, err
	}
	if list == nil {
		return nil, errors.New("watchers: NewTTYPoller needs a list")
	}
	p := &ttyPoller[T]{
		prober: prober, occasional: trackerclient.NewOccasional(config.NodeTLS), pods: &followedPods[T]{byUID: map[types.UID]*followedPod[T]{}},
		resting: map[T]restingPod[T]{}, watches: map[netip.AddrPort]*nodeWatch{}, comparisons: semaphore.NewWeighted(comparisonShares),
	}
	p.Poller, err = NewPoller(Config[reconcile.Request, T, []Session]{
		Name:  "tty",
		Topic: topic,
		List: func(ctx context.Context) ([]T, error) {
			records, err := list(ctx)
			if err != nil {
				return nil, err
			}
			p.pods.prune(len(records), p.knows)
			return p.pods.admit(ctx, p.skipResting(records), p.knows, func(record T) string { return prober.plan(ctx, record.Pod()).group() }), nil
		},
		Probe:      p.probe,
		ProbeGroup: p.probeGroup,
		Group:      p.pods.group,
		Interval:   p.pods.interval,
		Equal:      sameSessions,
		Tuning:     config.Tuning,
	})
	return p.Poller, err
}

type ttyPoller[T PodRecord] struct {
	*Poller[reconcile.Request, T, []Session]
	prober *ttyProber
	// occasional asks the nodes that are followed, or may come to be.
	occasional *trackerclient.Client
	pods       *followedPods[T]
	resting    map[T]restingPod[T]

	watchesMu sync.Mutex
	watches   map[netip.AddrPort]*nodeWatch
	// comparisons keeps the watches that poll to Concurrency.
	comparisons *semaphore.Weighted
}

func (p *ttyPoller[T]) knows(record T) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.targets.exactly(p.identify(record)) != nil
}

// plannedPod is one pod of a call, and the place for its answer.
type plannedPod[T PodRecord] struct {
	ttyPlan
	record T
	entry  *followedPod[T]
	answer Observation[[]Session]
}

func (p *ttyPoller[T]) plan(ctx context.Context, record T) plannedPod[T] {
	return plannedPod[T]{ttyPlan: p.prober.plan(ctx, record.Pod()), record: record, entry: p.pods.entry(record)}
}

// group names the pod's node, unless the pod has a server of its own, which must not hold up its neighbours.
func (p ttyPlan) group() string {
	if p.asksPod() {
		return ""
	}
	return p.pod.Spec.NodeName
}

func (p *ttyPoller[T]) probe(ctx context.Context, record T) (State, []Session, error) {
	pod := new(p.plan(ctx, record))
	if pod.asksNodeOnly() {
		_ = p.probeNode(ctx, pod.at.Node, []*plannedPod[T]{pod}) // The answer has it.
	} else {
		p.probeAlone(ctx, pod)
	}
	return pod.answer.State, pod.answer.Value, pod.answer.Err
}

// probeGroup usually makes one request. Only the first call after Locate has changed its answer makes more.
func (p *ttyPoller[T]) probeGroup(ctx context.Context, records []T) (map[reconcile.Request]Observation[[]Session], error) {
	ctx, cancel := endEarly(ctx)
	defer cancel()
	var asking sync.WaitGroup
	pods, byNode := make([]plannedPod[T], len(records)), map[netip.AddrPort][]*plannedPod[T]{}
	for i, record := range records {
		pod := &pods[i]
		switch *pod = p.plan(ctx, record); {
		case pod.asksNodeOnly():
			byNode[pod.at.Node] = append(byNode[pod.at.Node], pod)
		case pod.asksPod():
			asking.Go(func() {
				if err := recovering(ctx, "Probe", func() error { p.probeAlone(ctx, pod); return nil }); err != nil {
					pod.answer.Err = err
				}
			})
		default:
			p.probeAlone(ctx, pod) // There is nothing to ask.
		}
	}
	var failure error
	for node, together := range byNode {
		failure = p.probeNode(ctx, node, together)
	}
	asking.Wait()

	answers, failed := make(map[reconcile.Request]Observation[[]Session], len(pods)), 0
	for i := range pods {
		if answers[p.Topic().Key(pods[i].record)] = pods[i].answer; pods[i].answer.Err != nil {
			failed++
		}
	}
	if failure != nil && failed == len(pods) {
		return nil, failure // This counts as a failed call, and moves the node to the pool for slow ones.
	}
	return answers, nil
}

func (p *ttyPoller[T]) probeAlone(ctx context.Context, pod *plannedPod[T]) {
	pod.answer = p.prober.run(ctx, pod.ttyPlan)
	after := outlook{group: pod.group()}
	if podstatus.Finished(pod.pod) {
		after.watch = nothingToWatch
	}
	p.pods.probed(pod.entry, pod.record, after)
}

// probeNode returns the error of the request, which is in each pod's answer as well.
func (p *ttyPoller[T]) probeNode(ctx context.Context, node netip.AddrPort, pods []*plannedPod[T]) error {
	requests := make([]trackerapi.PodRequest, len(pods))
	for i, pod := range pods {
		requests[i] = podRequest(pod.pod, pod.counts)
		requests[i].Follow, requests[i].IdleSeconds = true, pod.at.IdleTimeout.Seconds()
	}
	client := p.occasional
	if p.pods.isPolled(pods[0].entry) {
		client = p.prober.client
	}
	reply := askNode(ctx, client, node, requests)
	watch := sync.OnceValue(func() *nodeWatch { return p.watchFrom(node, requests, reply.status) })
	for _, pod := range pods {
		reported, err := reply.about(pod.pod)
		after := outlook{group: pod.group()}
		var lasting bool
		if pod.answer, lasting = p.prober.judge(pod.ttyPlan, reported, nil, err); lasting {
			after.watch = watch()
		}
		after.polled = reply.err == nil && after.watch == nil
		p.pods.probed(pod.entry, pod.record, after)
	}
	return reply.err
}

// endEarly gives up on a hung source before the poller does, which would drop the other sources' answers with it.
func endEarly(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)*9/10)
	}
	return context.WithCancel(ctx)
}
