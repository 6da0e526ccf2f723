package tracker

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// Anyone who can reach a sidecar can ask it to warn, so it does that rarely.
const (
	warnBurst    = 4
	warnInterval = 15 * time.Second
)

// Sidecar answers /status, /warn, /notice, /readyz and /metrics for one pod.
type Sidecar struct {
	*server[trackerapi.Status]
	ask func(work.List)
	// Repeats for new terminals, and notices, must not use up what the final warning needs.
	warnings, repeats, notices *rate.Limiter
}

// PodScanner is a *session.Pod. Only Ask is called concurrently.
type PodScanner interface {
	Ask(work.List)
	Scan() (session.Snapshot[trackerapi.Status], error)
}

// NewSidecar returns a Sidecar that reports what pod finds.
func NewSidecar(pod PodScanner, log *slog.Logger) *Sidecar {
	limiter := func() *rate.Limiter { return rate.NewLimiter(rate.Every(warnInterval), warnBurst) }
	s := &Sidecar{ask: pod.Ask, warnings: limiter(), repeats: limiter(), notices: limiter()}
	s.server = newServer(func() (session.Snapshot[trackerapi.Status], error) {
		snapshot, err := pod.Scan()
		if err == nil {
			s.metrics.setProcesses(snapshot.Status.Total)
		}
		return snapshot, err
	}, log)
	s.metrics.setProcesses(0)
	return s
}

// Serve blocks until ctx ends, lets open requests finish, and closes the listener.
func (s *Sidecar) Serve(ctx context.Context, listener net.Listener) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { s.fillGaps(ctx); return nil })
	group.Go(func() error { return serve(ctx, limited(listener), s.handler(), s.log) })
	return group.Wait()
}

func (s *Sidecar) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+trackerapi.StatusPath, s.status)
	mux.HandleFunc("POST "+trackerapi.WarnPath, s.warnPod)
	mux.HandleFunc("POST "+trackerapi.NoticePath, s.warnPod)
	s.handleHealth(mux)
	return mux
}

func (s *Sidecar) warnPod(w http.ResponseWriter, r *http.Request) {
	warning, ok := readWarning(w, r)
	if !ok {
		return
	}
	limiter := s.warnings
	if len(warning.Terminals) > 0 {
		limiter = s.repeats
	} else if warning.Path() == trackerapi.NoticePath {
		limiter = s.notices
	}
	if !limiter.Allow() {
		w.Header().Set("Retry-After", strconv.Itoa(int(warnInterval.Seconds())))
		http.Error(w, "too many warnings: the limit is one every "+warnInterval.String(), http.StatusTooManyRequests)
		return
	}
	if found, ok := s.fresh(w, r); ok {
		s.warn(w, warning, found.Terminals[proc.Container{}], nil)
	}
}
