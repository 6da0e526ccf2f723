package tracker

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	readTimeout    = 5 * time.Second
	writeTimeout   = 10 * time.Second
	idleTimeout    = 30 * time.Second
	stopTimeout    = 10 * time.Second
	maxHeaderBytes = 8 << 10
	// maxConnections bounds memory. Further clients wait in the kernel's backlog.
	maxConnections = 256
)

func limited(listener net.Listener) net.Listener {
	return netutil.LimitListener(listener, maxConnections)
}

// serve blocks until ctx ends, lets open requests finish, and closes the listener.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:        handler,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return fmt.Errorf("serving: %w", err)
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		log.Warn("Closing connections that did not finish", "after", stopTimeout)
		_ = server.Close()
	}
	<-stopped
	return nil
}
