package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	liveTunnels = 5
	staleAfter  = 4 * time.Second
	grace       = 2 * time.Second
)

const policy = `
apiVersion: holdfast.dev/v1alpha1
kind: HeartbeatPolicy
metadata: {name: tunnels}
spec:
  target: {apiVersion: example.com/v1, kind: Tunnel}
  heartbeat: {field: .status.lastSynced}
  staleAfter: %s
  deletionGracePeriod: %s
  action: Delete
`

// heartbeats keeps some Tunnels alive, and lets one at a time fall silent.
type heartbeats struct {
	*world

	mu      sync.Mutex
	tunnels map[string]*tunnel
}

type tunnel struct {
	dying bool
	// beat is when the last heartbeat that the API server accepted was sent.
	beat time.Time
}

func newHeartbeats(w *world) *heartbeats { return &heartbeats{world: w, tunnels: map[string]*tunnel{}} }

func (h *heartbeats) start(ctx context.Context) error {
	for i := range liveTunnels {
		name := fmt.Sprintf("live-%d", i)
		if err := h.add(ctx, name, false); err != nil {
			return err
		}
		go every(ctx, time.Second, func() { h.poll(ctx, name) })
	}
	return errors.Join(h.add(ctx, "dying-0", true), h.apply(ctx, fmt.Sprintf(policy, staleAfter, grace)))
}

func (h *heartbeats) add(ctx context.Context, name string, dying bool) error {
	t := &tunnel{dying: dying, beat: time.Now()}
	obj := object("example.com/v1", "Tunnel", name)
	obj.Object["status"] = map[string]any{"lastSynced": t.beat.Format(time.RFC3339Nano)}
	err := h.create(ctx, obj)
	if err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.tunnels[name] = t
	}
	return err
}

// poll sends a live Tunnel's heartbeat or reads a dying one. If the Tunnel is gone, it checks that this was not too soon.
func (h *heartbeats) poll(ctx context.Context, name string) {
	h.mu.Lock()
	t := h.tunnels[name]
	h.mu.Unlock()
	if t == nil {
		return
	}
	obj, sent := object("example.com/v1", "Tunnel", name), time.Now()
	var err error
	if t.dying {
		err = h.api.Get(ctx, key(name), obj)
	} else if err = h.patch(ctx, obj, `{"status": {"lastSynced": %q}}`, sent.Format(time.RFC3339Nano)); err == nil {
		t.beat = sent
	}
	if !isGone(err, name) {
		return
	}
	h.mu.Lock()
	delete(h.tunnels, name)
	h.mu.Unlock()
	switch silence := h.longestClear(&h.outages, span{t.beat, time.Now()}); {
	case silence < staleAfter+grace:
		h.violate("Tunnel %s was deleted after at most %s of silence with the API server up", name, silence)
	case t.dying:
		h.count(sawReaped)
	default:
		h.count("excused: a Tunnel was deleted when its heartbeats really had stopped arriving")
		_ = h.add(ctx, name, false) // If this fails, the run does not converge.
	}
}

func (h *heartbeats) dying() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, t := range h.tunnels {
		if t.dying {
			return name
		}
	}
	return ""
}

func (h *heartbeats) churn(ctx, faults context.Context) (err error) {
	for r, serial := h.random("tunnels"), 1; err == nil && pause(faults, around(r, h.pace(3*time.Second))); serial++ {
		if h.dying() == "" {
			err = h.add(ctx, fmt.Sprintf("dying-%d", serial), true)
		}
	}
	return err
}

func (h *heartbeats) check(ctx context.Context) { h.poll(ctx, h.dying()) }

func (h *heartbeats) settled(ctx context.Context) error {
	err := unless(h.dying() == "", "a silent Tunnel remains")
	for i := range liveTunnels {
		obj := object("example.com/v1", "Tunnel", fmt.Sprintf("live-%d", i))
		err = errors.Join(err, h.api.Get(ctx, key(obj.GetName()), obj),
			unless(obj.GetAnnotations()["holdfast.dev/marked-for-deletion"] == "", "Tunnel %s is alive and marked", obj.GetName()))
	}
	return err
}
