package tracker

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

var quiet = slog.New(slog.DiscardHandler)

type scanFunc func() (session.Snapshot[trackerapi.Status], error)

func (scanFunc) Ask(work.List) {}

func (f scanFunc) Scan() (session.Snapshot[trackerapi.Status], error) { return f() }

func sidecarOf(scan func() (trackerapi.Status, error)) *Sidecar {
	return NewSidecar(scanFunc(func() (session.Snapshot[trackerapi.Status], error) {
		status, err := scan()
		return session.Snapshot[trackerapi.Status]{Status: status}, err
	}), quiet)
}

func get(h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

func TestRequestsDuringAScanShareTheNextOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scans, release := 0, make(chan struct{})
		h := sidecarOf(func() (trackerapi.Status, error) {
			scans++
			<-release
			return trackerapi.Status{Total: scans}, nil
		}).handler()
		var requests sync.WaitGroup
		expect := func(scan int) {
			requests.Go(func() {
				var status trackerapi.Status
				assert.NoError(t, json.Unmarshal(get(h, "/status").Body.Bytes(), &status))
				assert.Equal(t, scan, status.Total)
			})
			synctest.Wait()
		}

		expect(1)
		for range 200 {
			expect(2)
		}
		close(release)
		requests.Wait()
		assert.Equal(t, 2, scans)
		expect(3)
	})
}

func TestAStuckScanFailsRequestsAndStartsNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scans, release := 0, make(chan struct{})
		h := sidecarOf(func() (trackerapi.Status, error) {
			scans++
			<-release
			return trackerapi.Status{}, nil
		}).handler()
		for range 3 {
			w := get(h, "/status")
			assert.Equal(t, http.StatusInternalServerError, w.Code)
			assert.Contains(t, w.Body.String(), "no result within 5s")
		}
		synctest.Wait()
		assert.Equal(t, 1, scans)
		close(release)
		assert.Equal(t, http.StatusOK, get(h, "/status").Code)
	})
}

func TestAFailedScanIsAnErrorAndIsCounted(t *testing.T) {
	var failure error
	h := sidecarOf(func() (trackerapi.Status, error) { return trackerapi.Status{Total: 3}, failure }).handler()
	require.Equal(t, http.StatusOK, get(h, "/status").Code)

	failure = errors.New("too many open files")
	w := get(h, "/status")
	assert.Equal(t, http.StatusInternalServerError, w.Code)
	assert.Contains(t, w.Body.String(), "too many open files")
	assert.Equal(t, http.StatusOK, get(h, "/readyz").Code)

	metrics := get(h, "/metrics").Body.String()
	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
	assert.Contains(t, metrics, "\nholdfast_tracker_terminal_processes 3\n")
	assert.Contains(t, metrics, "\nholdfast_tracker_scan_errors_total 1\n")
	assert.Contains(t, metrics, "\nholdfast_tracker_scan_duration_seconds_count 2\n")
}

func TestStoppingLetsAnOpenRequestFinish(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	closed := make(chan struct{})
	server := sidecarOf(func() (trackerapi.Status, error) {
		stop()
		<-closed
		return trackerapi.Status{}, nil
	})
	stopped := make(chan error, 1)
	go func() {
		stopped <- server.Serve(ctx, notifyingListener{listener, sync.OnceFunc(func() { close(closed) })})
	}()

	reply, err := (&http.Client{Timeout: time.Minute}).Get("http://" + listener.Addr().String() + "/status")
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	assert.Equal(t, http.StatusOK, reply.StatusCode)
	require.NoError(t, <-stopped)
}

type notifyingListener struct {
	net.Listener
	onClose func()
}

func (l notifyingListener) Close() error {
	defer l.onClose()
	return l.Listener.Close()
}

func TestGapsBetweenPollsAreFilledOnlyWhileThereAreTerminals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var scans, terminals atomic.Int32
		terminals.Store(1)
		s := NewSidecar(scanFunc(func() (session.Snapshot[trackerapi.Status], error) {
			scans.Add(1)
			found := map[proc.Container][]session.Terminal{{}: make([]session.Terminal, terminals.Load())}
			return session.Snapshot[trackerapi.Status]{Terminals: found}, nil
		}), quiet)
		go s.fillGaps(t.Context())

		for range 10 {
			get(s.handler(), "/status")
			time.Sleep(2 * time.Second)
		}
		assert.EqualValues(t, 10, scans.Load(), "polls at the default interval leave no gap")
		time.Sleep(4 * session.SampleInterval)
		assert.EqualValues(t, 14, scans.Load())
		terminals.Store(0)
		time.Sleep(time.Hour)
		assert.EqualValues(t, 15, scans.Load())
	})
}
