// Package tracker serves what package session finds: for one pod (Sidecar), or over mutual TLS for a
// whole node (Node). It imports nothing of Kubernetes.
package tracker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/session"
)

const scanTimeout = 5 * time.Second

var errSlowScan = fmt.Errorf("no result within %s", scanTimeout)

// server is what both modes share. S is the reply to a request for status.
type server[S any] struct {
	scan    func() (session.Snapshot[S], error)
	log     *slog.Logger
	results batcher[result[S]]
	metrics metrics
	failing bool      // of the last scan; only run uses it
	scanned chan bool // whether the latest scan calls for regular ones
}

type result[S any] struct {
	session.Snapshot[S]
	body []byte
}

func newServer[S any](scan func() (session.Snapshot[S], error), log *slog.Logger) *server[S] {
	s := &server[S]{scan: scan, log: log, scanned: make(chan bool, 1)}
	s.results.run = s.run
	return s
}

// handleHealth adds the paths that say nothing of sessions.
func (s *server[S]) handleHealth(mux *http.ServeMux) {
	// Readiness does not depend on a scan: an unready sidecar would take its pod out of every Service.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /metrics", &s.metrics)
}

// scanNow returns a scan begun after the call.
func (s *server[S]) scanNow(ctx context.Context) (result[S], error) {
	ctx, cancel := context.WithTimeoutCause(ctx, scanTimeout, errSlowScan)
	defer cancel()
	return s.results.do(ctx)
}

// fresh is scanNow, but answers the request if that fails.
func (s *server[S]) fresh(w http.ResponseWriter, r *http.Request) (result[S], bool) {
	w.Header().Set("Cache-Control", "no-store")
	found, err := s.scanNow(r.Context())
	if err != nil {
		http.Error(w, "cannot scan for terminals: "+err.Error(), http.StatusInternalServerError)
	}
	return found, err == nil
}

func (s *server[S]) status(w http.ResponseWriter, r *http.Request) {
	if found, ok := s.fresh(w, r); ok {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(found.body)
	}
}

// run scans and encodes once for all the requests of a batch.
func (s *server[S]) run() (result[S], error) {
	start := time.Now()
	snapshot, err := s.scan()
	s.metrics.observe(time.Since(start), err)

	switch {
	case err != nil && !s.failing:
		s.log.Error("Scans are failing", "error", err)
	case err == nil && s.failing:
		s.log.Info("Scans work again")
	}
	if s.failing = err != nil; s.failing {
		return result[S]{}, err
	}

	regular := snapshot.Asked
	for _, terminals := range snapshot.Terminals {
		regular = regular || slices.ContainsFunc(terminals, session.Terminal.IsLogin)
	}
	select {
	case <-s.scanned:
	default:
	}
	s.scanned <- regular // there is room: this is the only sender

	body, err := json.Marshal(snapshot.Status)
	return result[S]{snapshot, append(body, '\n')}, err
}

// fillGaps scans on a timer while polls are rare and there are logins or other work to look for, so that
// idleness does not depend on how often the operator asks. It blocks until ctx ends.
func (s *server[S]) fillGaps(ctx context.Context) {
	var due <-chan time.Time
	for {
		select {
		case regular := <-s.scanned:
			if due = nil; regular {
				due = time.After(session.SampleInterval)
			}
		case <-due:
			_, _ = s.results.do(ctx) // run logs a failure
		case <-ctx.Done():
			return
		}
	}
}
