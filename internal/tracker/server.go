package tracker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/holdfast-operator/holdfast/internal/trackerapi"
)

const (
	scanTimeout    = 5 * time.Second
	readTimeout    = 5 * time.Second
	writeTimeout   = 10 * time.Second
	idleTimeout    = 30 * time.Second
	stopTimeout    = 10 * time.Second
	maxHeaderBytes = 8 << 10
	// maxConnections bounds memory. Further clients wait in the kernel's backlog.
	maxConnections = 256
)

var errSlowScan = fmt.Errorf("no result within %s", scanTimeout)

// Server answers /status, /readyz and /metrics. It scans only when asked.
type Server struct {
	scan    func() (trackerapi.Status, error)
	log     *slog.Logger
	replies batcher[[]byte]
	metrics *metrics
	failing bool // of the last scan; only reply uses it
}

// NewServer returns a Server that reports what scan finds. It makes one call of scan at a time.
func NewServer(scan func() (trackerapi.Status, error), log *slog.Logger) *Server {
	s := &Server{scan: scan, log: log, metrics: &metrics{}}
	s.replies.run = s.reply
	return s
}

// Serve blocks until ctx ends, lets open requests finish, and closes the listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:        s.handler(),
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	select {
	case err := <-stopped:
		return fmt.Errorf("serving: %w", err)
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		s.log.Warn("Closing connections that did not finish", "after", stopTimeout)
		_ = server.Close()
	}
	<-stopped
	return nil
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+trackerapi.StatusPath, s.status)
	// Readiness does not depend on a scan: an unready sidecar would take its pod out of every Service.
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /metrics", s.metrics)
	return mux
}

func (s *Server) status(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeoutCause(r.Context(), scanTimeout, errSlowScan)
	defer cancel()
	w.Header().Set("Cache-Control", "no-store")
	body, err := s.replies.do(ctx)
	if err != nil {
		http.Error(w, "cannot scan for terminals: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body)
}

// reply scans and encodes once for all the requests of a batch.
func (s *Server) reply() ([]byte, error) {
	start := time.Now()
	status, err := s.scan()
	s.metrics.observe(status.Total, time.Since(start), err)

	switch {
	case err != nil && !s.failing:
		s.log.Error("Scans are failing", "error", err)
	case err == nil && s.failing:
		s.log.Info("Scans work again")
	}
	if s.failing = err != nil; s.failing {
		return nil, err
	}
	body, err := json.Marshal(status)
	return append(body, '\n'), err
}
