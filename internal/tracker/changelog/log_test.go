package changelog

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

func terminal(idleSeconds float64) []trackerapi.Container {
	return []trackerapi.Container{{ID: "c1", Sessions: []trackerapi.Session{{Kind: trackerapi.KindTerminal, Terminal: "pts/0", IdleSeconds: idleSeconds}}}}
}

var (
	quiet  = []trackerapi.Container{{ID: "c1"}}
	follow = trackerapi.PodRequest{UID: "dev", ContainerIDs: []string{"c1"}, Follow: true, IdleSeconds: 60}
)

func TestWhatCountsAsAChange(t *testing.T) {
	for name, test := range map[string]struct {
		scans   [][]trackerapi.Container
		changed bool
	}{
		"nothing":                        {[][]trackerapi.Container{quiet, quiet}, false},
		"a login":                        {[][]trackerapi.Container{quiet, terminal(0)}, true},
		"a login that has ended again":   {[][]trackerapi.Container{quiet, terminal(0), quiet}, true},
		"a pause in typing":              {[][]trackerapi.Container{terminal(0), terminal(59)}, false},
		"going idle":                     {[][]trackerapi.Container{terminal(59), terminal(60)}, true},
		"staying idle":                   {[][]trackerapi.Container{terminal(60), terminal(9000)}, false},
		"typing again":                   {[][]trackerapi.Container{terminal(9000), terminal(0)}, true},
		"work":                           {[][]trackerapi.Container{quiet, {{ID: "c1", Work: []trackerapi.Session{{Kind: trackerapi.KindSSH}}}}}, true},
		"a container that is unreadable": {[][]trackerapi.Container{quiet, {{ID: "c1", Error: "denied"}}}, true},
		"the last container's end":       {[][]trackerapi.Container{quiet, nil}, true},
		"a container with the pod's UID": {[][]trackerapi.Container{quiet, {{ID: "c1"}, {ID: "debug", PodUID: "dev"}}}, true},
		"another pod's login":            {[][]trackerapi.Container{quiet, {{ID: "c1"}, {ID: "c2", PodUID: "other", Sessions: terminal(0)[0].Sessions}}}, false},
	} {
		l := New()
		l.Follow(follow)
		first := l.Record(test.scans[0])
		for _, scan := range test.scans[1:] {
			l.Record(scan)
		}
		changes, _, _ := l.since(first.Scan)
		assert.Equal(t, test.changed, len(changes.Pods) > 0, name)
	}
}

func TestAnotherCallersIdleTimeoutIsAChange(t *testing.T) {
	l := New()
	l.Follow(follow)
	first, other := l.Record(terminal(0)), follow
	other.IdleSeconds *= 2
	l.Follow(other)
	l.Record(terminal(0))
	changes, _, _ := l.since(first.Scan)
	assert.Equal(t, []string{"dev"}, changes.Pods)
}

func TestAPodIsForgottenOnlyWellAfterItsLastChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		l.Follow(follow)
		l.Record(quiet)
		time.Sleep(keepFollowed / 2)
		l.Record(nil)
		time.Sleep(trackerapi.MaxWait)
		l.Record(nil)
		assert.Len(t, l.pods, 1)
		time.Sleep(keepAbsent)
		l.Record(nil)
		assert.Empty(t, l.pods)
	})
}

// ask returns the status and the content of the reply, and how long it took.
func ask(handler http.Handler, since trackerapi.Cursor) (int, trackerapi.NodeChanges, time.Duration) {
	body, _ := json.Marshal(trackerapi.ChangesRequest{Since: since, IntervalSeconds: 2, WaitSeconds: 19})
	reply, began := httptest.NewRecorder(), time.Now()
	handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, trackerapi.NodeChangesPath, strings.NewReader(string(body))))
	var changes trackerapi.NodeChanges
	_ = json.Unmarshal(reply.Body.Bytes(), &changes) // An error is plain text.
	return reply.Code, changes, time.Since(began)
}

func TestARequestWaitsForAChangeAndScansMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, scans, login := New(), 0, time.Now().Add(24*time.Second)
		l.Follow(follow)
		handler := l.Handler(t.Context(), func(context.Context) error {
			if scans++; time.Now().Before(login) {
				l.Record(quiet)
			} else {
				l.Record(terminal(0))
			}
			return nil
		})

		code, changes, took := ask(handler, l.Record(quiet))
		require.Equal(t, http.StatusOK, code)
		assert.Empty(t, changes.Pods)
		assert.Equal(t, 19*time.Second, took)
		assert.Equal(t, 9, scans)

		_, changes, took = ask(handler, changes.Cursor)
		assert.Equal(t, []string{"dev"}, changes.Pods)
		assert.Equal(t, 5*time.Second, took)

		time.AfterFunc(time.Second, func() { l.Record(quiet) })
		_, changes, took = ask(handler, changes.Cursor)
		assert.Equal(t, []string{"dev"}, changes.Pods)
		assert.Equal(t, time.Second, took, "someone else's scan ends the wait")
	})
}

func TestNoFaultReadsAsNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		serving, stop := context.WithCancel(t.Context())
		handler := l.Handler(serving, func(context.Context) error { return errors.New("no /proc") })

		code, _, _ := ask(handler, New().Record(quiet))
		assert.Equal(t, http.StatusGone, code, "the tracker has restarted")

		code, _, took := ask(handler, l.Record(quiet))
		assert.Equal(t, http.StatusInternalServerError, code)
		assert.Equal(t, 2*time.Second, took)

		time.AfterFunc(time.Second, stop)
		code, _, took = ask(handler, l.Record(quiet))
		assert.Equal(t, http.StatusServiceUnavailable, code)
		assert.Equal(t, time.Second, took)
	})
}

func FuzzNoRequestWaitsOrScansPastTheLimits(f *testing.F) {
	for _, times := range []string{`"intervalSeconds": 2, "waitSeconds": 20`, `"intervalSeconds": -1, "waitSeconds": 1`, `"intervalSeconds": 1e308, "waitSeconds": 1e308`, `"x": []`} {
		f.Add(`{"since": {"run": "run", "scan": 1}, ` + times + `}`)
	}
	f.Fuzz(func(t *testing.T, body string) {
		synctest.Test(t, func(t *testing.T) {
			l, scans, began := New(), 0, time.Now()
			l.cursor.Run = "run"
			l.Record(nil)
			handler := l.Handler(t.Context(), func(context.Context) error { scans++; l.Record(nil); return nil })
			handler(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, trackerapi.NodeChangesPath, strings.NewReader(body)))
			require.LessOrEqual(t, time.Since(began), trackerapi.MaxWait)
			require.LessOrEqual(t, scans, int(time.Since(began)/trackerapi.MinScanInterval))
		})
	})
}

func TestAChangeThatHasWaitedIsReportedWithThoseSince(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New()
		l.Follow(follow)
		l.Follow(trackerapi.PodRequest{UID: "other"})
		first := l.Record(quiet)
		l.Record(terminal(0))
		time.Sleep(1900 * time.Millisecond)
		_, changes, took := ask(l.Handler(t.Context(), func(context.Context) error {
			l.Record(append(terminal(0), trackerapi.Container{ID: "c2", PodUID: "other"}))
			return nil
		}), first)
		assert.ElementsMatch(t, []string{"dev", "other"}, changes.Pods)
		assert.Zero(t, took)
	})
}
