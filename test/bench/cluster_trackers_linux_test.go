package bench

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/changelog"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// nodeTrackers stands in for every node's tracker. Only the reading of /proc is left out: they have mutual TLS, the
// real log of changes, and the real handler of long polls.
type nodeTrackers struct {
	tls   *tls.Config
	nodes []*nodeTracker
	// released makes them answer as those of the first release do, which know nothing of work or changes.
	released atomic.Bool
	requests atomic.Int64
}

type nodeTracker struct {
	all     *nodeTrackers
	changes *changelog.Log

	mu         sync.Mutex
	containers []trackerapi.Container
	// awaited has a function to call when a pod is first asked about with its containers.
	awaited map[string]func()
}

// grow starts trackers until there are that many.
func (t *nodeTrackers) grow(b *testing.B, nodes int) {
	for i := len(t.nodes); i < nodes; i++ {
		node := &nodeTracker{all: t, changes: changelog.New(), awaited: map[string]func(){}}
		mux := http.NewServeMux()
		mux.HandleFunc("GET "+trackerapi.NodeStatusPath, node.status)
		mux.HandleFunc("POST "+trackerapi.NodeChangesPath, node.changes.Handler(b.Context(), func(context.Context) error { node.scan(); return nil }))
		listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", netip.AddrPortFrom(nodeIP(i), trackerapi.NodePort).String())
		require.NoError(b, err)
		server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, IdleTimeout: 30 * time.Second, ErrorLog: log.New(io.Discard, "", 0)}
		go func() { _ = server.Serve(tls.NewListener(listener, t.tls)) }()
		b.Cleanup(func() { _ = server.Close() })
		t.nodes = append(t.nodes, node)
	}
}

func (n *nodeTracker) scan() trackerapi.NodeStatus {
	n.mu.Lock()
	defer n.mu.Unlock()
	return trackerapi.NodeStatus{Containers: n.containers, LookedForWork: true, Cursor: n.changes.Record(n.containers)}
}

func (n *nodeTracker) status(w http.ResponseWriter, r *http.Request) {
	n.all.requests.Add(1)
	if n.all.released.Load() {
		n.mu.Lock()
		status := trackerapi.NodeStatus{Containers: n.containers}
		n.mu.Unlock()
		_ = json.NewEncoder(w).Encode(status)
		return
	}
	var request trackerapi.NodeRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	n.mu.Lock()
	for _, pod := range request.Pods {
		n.changes.Follow(pod)
		if asked := n.awaited[pod.UID]; asked != nil && len(pod.ContainerIDs) > 0 {
			delete(n.awaited, pod.UID)
			asked()
		}
	}
	n.mu.Unlock()
	_ = json.NewEncoder(w).Encode(n.scan())
}

// edit never changes the list in place, since a reply may be reading it.
func (n *nodeTracker) edit(change func([]trackerapi.Container) []trackerapi.Container) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.containers = change(slices.Clone(n.containers))
}

// start adds a pod's two containers and its sandbox.
func (n *nodeTracker) start(pod int, uid string) {
	n.edit(func(containers []trackerapi.Container) []trackerapi.Container {
		for c := range 3 {
			containers = append(containers, trackerapi.Container{ID: containerID(pod, c), PodUID: uid})
		}
		return containers
	})
}

func (n *nodeTracker) stop(uid string) {
	n.edit(func(containers []trackerapi.Container) []trackerapi.Container {
		return slices.DeleteFunc(containers, func(c trackerapi.Container) bool { return c.PodUID == uid })
	})
}

func (n *nodeTracker) await(uid string, asked func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.awaited[uid] = asked
}

// login opens or closes a terminal, as ssh does: the API server hears nothing of it.
func (n *nodeTracker) login(pod int, in bool) {
	n.edit(func(containers []trackerapi.Container) []trackerapi.Container {
		c := &containers[slices.IndexFunc(containers, func(c trackerapi.Container) bool { return c.ID == containerID(pod, 0) })]
		if c.Sessions = nil; in {
			c.Sessions = []trackerapi.Session{{Kind: trackerapi.KindTerminal, Terminal: "pts/0", User: "1000", Command: "bash", StartedAt: time.Now()}}
		}
		return containers
	})
}
