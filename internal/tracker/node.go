package tracker

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/changelog"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// Node answers /node/status, /node/changes, /warn and /notice to the operator alone, and /readyz and /metrics to anyone.
type Node struct {
	*server[trackerapi.NodeStatus]
	containers  *session.Node
	changes     *changelog.Log
	credentials *credentials
}

// NewNode returns a Node that reports what containers finds.
// tlsDir must hold ca.crt, tls.crt and tls.key, which may be replaced at any time.
func NewNode(containers *session.Node, tlsDir string, log *slog.Logger) (*Node, error) {
	credentials, err := loadCredentials(tlsDir, log)
	if err != nil {
		return nil, err
	}
	n := &Node{containers: containers, changes: changelog.New(), credentials: credentials}
	n.server = newServer(n.scanAndCompare, log)
	return n, nil
}

func (n *Node) scanAndCompare() (session.Snapshot[trackerapi.NodeStatus], error) {
	snapshot, err := n.containers.Scan()
	if err == nil {
		snapshot.Status.Cursor = n.changes.Record(snapshot.Status.Containers)
	}
	return snapshot, err
}

// Serve blocks until ctx ends, lets open requests finish, and closes the listeners. health may be nil.
func (n *Node) Serve(ctx context.Context, operator, health net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { n.fillGaps(ctx); return nil })
	group.Go(func() error {
		mux := http.NewServeMux()
		mux.HandleFunc("GET "+trackerapi.NodeStatusPath, n.statusWithWork)
		mux.HandleFunc("POST "+trackerapi.NodeChangesPath, n.changes.Handler(ctx, func(ctx context.Context) error {
			_, err := n.scanNow(ctx)
			return err
		}))
		mux.HandleFunc("POST "+trackerapi.WarnPath, n.warnContainers)
		mux.HandleFunc("POST "+trackerapi.NoticePath, n.warnContainers)
		config := &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: n.credentials.current}
		return serve(ctx, tls.NewListener(limited(operator), config), mux, n.log)
	})
	if health != nil {
		group.Go(func() error {
			mux := http.NewServeMux()
			n.handleHealth(mux)
			return serve(ctx, limited(health), mux, n.log)
		})
	}
	return group.Wait()
}

func (n *Node) statusWithWork(w http.ResponseWriter, r *http.Request) {
	if err := n.ask(http.MaxBytesReader(w, r.Body, trackerapi.MaxNodeRequestBytes)); err != nil {
		http.Error(w, "bad request: "+err.Error(), http.StatusBadRequest)
		return
	}
	n.status(w, r)
}

// ask passes on a NodeRequest, if there is one.
func (n *Node) ask(body io.Reader) error {
	var request trackerapi.NodeRequest
	if err := json.NewDecoder(body).Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for _, pod := range request.Pods {
		list, err := work.Known(string(pod.Work))
		if pod.UID == "" {
			return errors.New("a pod has no uid")
		} else if err != nil {
			return fmt.Errorf("the work of pod %.40q: %w", pod.UID, err)
		}
		if pod.Follow {
			n.changes.Follow(pod)
		}
		if pod.Work != "" || !pod.Follow {
			n.containers.Ask(pod.UID, pod.ContainerIDs, list)
		}
	}
	return nil
}

func (n *Node) warnContainers(w http.ResponseWriter, r *http.Request) {
	warning, ok := readWarning(w, r)
	if !ok {
		return
	}
	if warning.PodUID == "" && len(warning.ContainerIDs) == 0 {
		http.Error(w, "bad warning: podUID or containerIDs must choose the terminals", http.StatusBadRequest)
		return
	}
	found, ok := n.fresh(w, r)
	if !ok {
		return
	}
	var terminals []session.Terminal
	var unread []trackerapi.WarnFailure
	for _, c := range found.Status.Containers {
		if c.PodUID != "" && c.PodUID == warning.PodUID || slices.Contains(warning.ContainerIDs, c.ID) {
			terminals = append(terminals, found.Terminals[proc.Container{ID: c.ID, PodUID: c.PodUID}]...)
			if c.Error != "" {
				unread = append(unread, trackerapi.WarnFailure{Terminal: "any in container " + c.ID, Error: c.Error})
			}
		}
	}
	n.warn(w, warning, terminals, unread)
}
