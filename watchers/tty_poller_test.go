package watchers_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/tracker/changelog"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
	"github.com/holdfast-operator/holdfast/watchers"
)

// podRecord is a pod on the node "worker". Its name is also its UID and its container's ID.
type podRecord struct{ name, version string }

func (podRecord) GetNamespace() string         { return "team" }
func (r podRecord) GetUID() types.UID          { return types.UID(r.name) }
func (r podRecord) GetResourceVersion() string { return r.version }

func (r podRecord) key() reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: "team", Name: r.name}}
}

func (r podRecord) Pod() *corev1.Pod {
	pod := runningPod()
	pod.Namespace, pod.Name, pod.UID, pod.Spec.NodeName = "team", r.name, r.GetUID(), "worker"
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", ContainerID: "containerd://" + r.name, Ready: true}}
	return pod
}

// followedNode is a poller of one node's pods, and that node's tracker.
type followedNode struct {
	*watchers.Poller[reconcile.Request, podRecord, []watchers.Session]
	t *testing.T
	// released and hung change how the tracker answers.
	released, hung atomic.Bool
	// asked counts the requests for the node's status, and waits those for its changes.
	asked, waits atomic.Int32

	mu       sync.Mutex
	changes  *changelog.Log
	pods     []podRecord
	sessions map[string][]trackerapi.Session
	sidecars map[string]netip.AddrPort
}

func newFollowedNode(t *testing.T, pods int, ignore func(*corev1.Pod, watchers.Session) bool) *followedNode {
	n := &followedNode{t: t, changes: changelog.New(), sessions: map[string][]trackerapi.Session{}, sidecars: map[string]netip.AddrPort{}}
	for i := range pods {
		n.pods = append(n.pods, podRecord{fmt.Sprint("pod-", i), "1"})
	}
	server := httptest.NewTLSServer(n)
	t.Cleanup(server.Close)
	var err error
	n.Poller, err = watchers.NewTTYPoller(bus.NewTopic("pods", podRecord.key), n.list, watchers.TTYConfig{
		Locate: func(_ context.Context, pod *corev1.Pod) (watchers.TTYEndpoints, error) {
			n.mu.Lock()
			defer n.mu.Unlock()
			return watchers.TTYEndpoints{Node: netip.MustParseAddrPort(server.Listener.Addr().String()), Sidecar: n.sidecars[pod.Name], IdleTimeout: time.Minute}, nil
		},
		NodeTLS: server.Client().Transport.(*http.Transport).TLSClientConfig,
		Ignore:  ignore,
		Tuning:  watchers.Tuning{Interval: 10 * time.Millisecond, Timeout: time.Minute},
	})
	require.NoError(t, err)
	return n
}

func (n *followedNode) start() *followedNode {
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(n.t, n.Start(n.t.Context())) })
	n.t.Cleanup(running.Wait)
	for _, pod := range n.pods {
		n.await(pod, watchers.Absent)
	}
	return n
}

func (n *followedNode) list(context.Context) ([]podRecord, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.pods), nil
}

func (n *followedNode) edit(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

func (n *followedNode) log() *changelog.Log {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changes
}

func (n *followedNode) scan() (status trackerapi.NodeStatus) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, pod := range n.pods {
		status.Containers = append(status.Containers, trackerapi.Container{ID: pod.name, Sessions: n.sessions[pod.name]})
	}
	if !n.released.Load() {
		status.Cursor = n.changes.Record(status.Containers)
	}
	return status
}

func (n *followedNode) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch changes := n.log(); {
	case n.hung.Load():
		<-n.t.Context().Done()
	case r.URL.Path == trackerapi.NodeChangesPath:
		n.waits.Add(1)
		changes.Handler(n.t.Context(), func(context.Context) error {
			if n.scan(); n.log() != changes {
				return errors.New("the tracker has restarted")
			}
			return nil
		})(w, r)
	default:
		var request trackerapi.NodeRequest
		if r.ContentLength > 0 && json.NewDecoder(r.Body).Decode(&request) != nil {
			return // The caller has given up.
		}
		for _, pod := range request.Pods {
			changes.Follow(pod)
		}
		n.asked.Add(1)
		_ = json.NewEncoder(w).Encode(n.scan())
	}
}

func (n *followedNode) eventually(what string, done func() bool) {
	n.t.Helper()
	require.Eventually(n.t, done, time.Minute, time.Millisecond, what)
}

func (n *followedNode) await(pod podRecord, want watchers.State) {
	n.t.Helper()
	n.eventually(pod.name+" is "+want.String(), func() bool { seen := n.Get(pod); return seen.State == want && !seen.At.IsZero() })
}

// awaitRest waits until the tracker is asked for nothing but changes, through two keep-alives.
func (n *followedNode) awaitRest() {
	n.t.Helper()
	asked, waits := n.asked.Load(), n.waits.Load()
	n.eventually("the probes end", func() bool {
		if now := n.asked.Load(); now != asked {
			asked, waits = now, n.waits.Load()
		}
		return n.waits.Load() > waits+2
	})
}

func (n *followedNode) terminal(pod podRecord, idleSeconds float64) {
	n.edit(func() {
		n.sessions[pod.name] = []trackerapi.Session{{Kind: trackerapi.KindTerminal, Terminal: "pts/0", IdleSeconds: idleSeconds}}
	})
}

func (n *followedNode) logInIdleAndType(pod podRecord) {
	n.t.Helper()
	for _, step := range []struct {
		idleSeconds float64
		want        watchers.State
	}{{0, watchers.Present}, {60, watchers.Absent}, {1, watchers.Present}} {
		n.terminal(pod, step.idleSeconds)
		n.await(pod, step.want)
	}
}

func TestANodeIsAskedOnceAndThenOnlyAboutChanges(t *testing.T) {
	n := newFollowedNode(t, 50, nil).start()
	n.awaitRest()
	assert.EqualValues(t, 1, n.asked.Load())

	pod, bystander := n.pods[3], n.Get(n.pods[4])
	n.logInIdleAndType(pod)
	n.awaitRest()
	assert.EqualValues(t, 4, n.asked.Load())
	assert.Equal(t, bystander, n.Get(n.pods[4]))
}

// awaitPolls waits until the tracker has been asked a few more times.
func (n *followedNode) awaitPolls() {
	n.t.Helper()
	asked := n.asked.Load()
	n.eventually("more polls", func() bool { return n.asked.Load() > asked+5 })
}

func TestUnderAReleasedTrackerOnlyThePodsThatChangeAreProbed(t *testing.T) {
	n := newFollowedNode(t, 50, nil)
	n.released.Store(true)
	n.start().awaitPolls()
	pod, bystander := n.pods[3], n.Get(n.pods[4])
	n.logInIdleAndType(pod)
	n.edit(func() { clear(n.sessions) })
	n.await(pod, watchers.Absent)
	assert.Equal(t, bystander, n.Get(n.pods[4]))
	assert.Zero(t, n.waits.Load())
}

func TestASessionThatOnlyARefreshSawEndsUnderAReleasedTracker(t *testing.T) {
	n := newFollowedNode(t, 3, nil)
	n.released.Store(true)
	n.Tune(watchers.Tuning{Interval: time.Second, Timeout: time.Minute})
	n.start().terminal(n.pods[0], 0)
	require.Equal(t, watchers.Present, n.Refresh(t.Context(), n.pods[0]).State)
	n.edit(func() { clear(n.sessions) })
	n.await(n.pods[0], watchers.Absent)
}

func TestAReleasedTrackerIsNotWatchedForPodsThatArePolled(t *testing.T) {
	var judged atomic.Int32
	n := newFollowedNode(t, 1, func(*corev1.Pod, watchers.Session) bool { judged.Add(1); return true })
	n.released.Store(true)
	n.terminal(n.pods[0], 0)
	n.start().awaitPolls()
	assert.LessOrEqual(t, n.asked.Load(), judged.Load()+1)
}

func TestAReleasedTrackerIsFollowedOnceItIsUpdated(t *testing.T) {
	n := newFollowedNode(t, 3, nil)
	n.released.Store(true)
	n.start().awaitPolls()
	n.released.Store(false)
	n.awaitRest()
	n.terminal(n.pods[0], 0)
	n.await(n.pods[0], watchers.Present)
}

func TestUnderARateAReleasedTrackersPodsAreProbedInEachSweep(t *testing.T) {
	n := newFollowedNode(t, 3, nil)
	n.released.Store(true)
	n.start().awaitPolls()
	before := n.Get(n.pods[0]).At
	n.Tune(watchers.Tuning{Interval: 10 * time.Millisecond, Timeout: time.Minute, Rate: 1000})
	for range 3 {
		n.eventually("another probe", func() bool { return n.Get(n.pods[0]).At.After(before) })
		before = n.Get(n.pods[0]).At
	}
}

func TestASilentTrackersPodsBecomeUnknown(t *testing.T) {
	for released, settle := range map[bool]func(*followedNode){false: (*followedNode).awaitRest, true: (*followedNode).awaitPolls} {
		n := newFollowedNode(t, 3, nil)
		n.released.Store(released)
		n.start().Tune(watchers.Tuning{Interval: 10 * time.Millisecond, Timeout: 100 * time.Millisecond})
		settle(n)
		n.hung.Store(true)
		for _, pod := range n.pods {
			n.await(pod, watchers.Unknown)
		}
	}
}

func TestALoginWhileTheTrackerRestartsIsFound(t *testing.T) {
	n := newFollowedNode(t, 3, nil).start()
	n.awaitRest()
	n.edit(func() {
		n.changes = changelog.New()
		n.sessions["pod-0"] = []trackerapi.Session{{Kind: trackerapi.KindTerminal}}
	})
	n.await(n.pods[0], watchers.Present)
	n.awaitRest()
	n.terminal(n.pods[1], 0)
	n.await(n.pods[1], watchers.Present)
}

func TestARefreshAlwaysAsksTheTracker(t *testing.T) {
	n := newFollowedNode(t, 3, nil).start()
	n.awaitRest()
	n.terminal(n.pods[0], 0)
	assert.Equal(t, watchers.Present, n.Refresh(t.Context(), n.pods[0]).State)
	n.edit(func() { clear(n.sessions) })
	n.await(n.pods[0], watchers.Absent)
}

func TestAnIgnoredSessionIsLookedAtAgain(t *testing.T) {
	var ignoring atomic.Bool
	var ignored atomic.Int32
	ignoring.Store(true)
	n := newFollowedNode(t, 3, func(*corev1.Pod, watchers.Session) bool { ignored.Add(1); return ignoring.Load() }).start()
	n.terminal(n.pods[0], 0)
	n.eventually("the session is ignored", func() bool { return ignored.Load() > 0 })
	ignoring.Store(false)
	n.await(n.pods[0], watchers.Present)
}

func TestAPodThatChangesIsLocatedAgain(t *testing.T) {
	n := newFollowedNode(t, 3, nil).start()
	n.awaitRest()
	var polls atomic.Int32
	sidecar := serve(t, func(w http.ResponseWriter, r *http.Request) { polls.Add(1); answer(`{"total": 1}`)(w, r) })
	changed := []podRecord{{"pod-0", "2"}, {"pod-1", "2"}}
	n.edit(func() {
		n.sidecars["pod-0"] = sidecar
		copy(n.pods, changed)
	})
	n.await(changed[0], watchers.Present)
	n.eventually("the sidecar is polled in each sweep", func() bool { return polls.Load() > 3 })
	n.awaitRest()
	assert.Equal(t, watchers.Absent, n.Get(changed[1]).State)
}

func TestAFollowedPodThatLeavesTheListIsDropped(t *testing.T) {
	n := newFollowedNode(t, 3, nil).start()
	n.awaitRest()
	gone := n.pods[2]
	n.edit(func() { n.pods = n.pods[:2] })
	n.eventually("the pod is dropped", func() bool { _, _, known := n.Lookup(gone.key()); return !known })
	n.edit(func() { n.pods = append(n.pods, gone) })
	n.terminal(gone, 0)
	n.await(gone, watchers.Present)
	assert.Equal(t, watchers.Absent, n.Get(n.pods[0]).State)
}
