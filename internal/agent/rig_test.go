package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
)

var quiet = slog.New(slog.DiscardHandler)

func testCredential() agentapi.Credential {
	return agentapi.Credential{
		Server: "https://127.0.0.1:1", Token: "first", MachineUID: "uid",
		Machine: agentapi.Name{Namespace: "fleet", Name: "m"}, ServiceAccount: agentapi.Name{Namespace: "system", Name: "account"},
	}
}

func writeCredential(t *testing.T, path string, c agentapi.Credential) {
	data, err := json.Marshal(c)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

// rig runs an Agent against an API server and logins in memory, inside a synctest bubble. Change its
// fields before start or through with.
type rig struct {
	t     *testing.T
	path  string
	ended chan error

	mu       sync.Mutex
	machine  machine
	skew     time.Duration
	code     int // of every reply, unless zero
	body     string
	hang     bool
	logins   logins
	scanErr  error
	calls    []time.Time // other than renewals
	beats    []time.Time
	stamps   map[string]bool
	renewals int
	bearer   string
	warnings []string
}

func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, path: filepath.Join(t.TempDir(), "credential.json"), ended: make(chan error, 1), stamps: map[string]bool{}}
		r.machine.Metadata.UID, r.machine.Spec.Health.StaleAfter = "uid", "3m"
		writeCredential(t, r.path, testCredential())
		test(t, r)
	})
}

func (r *rig) start(config Config) {
	a, err := New(r.path, r.t.TempDir(), config, quiet)
	require.NoError(r.t, err)
	a.api.http.Transport = r
	a.holds.scan = func() (logins, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.logins, r.scanErr
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.ended <- a.Run(ctx) })
	r.t.Cleanup(func() { cancel(); running.Wait() })
	r.advance(time.Second)
}

func (r *rig) advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) with(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// after lets time pass, and then calls f as with does.
func (r *rig) after(d time.Duration, f func()) {
	r.advance(d)
	r.with(f)
}

func (r *rig) condition(kind string) condition {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.machine.Status.Conditions
	if i := slices.IndexFunc(all, func(c condition) bool { return c.Type == kind }); i >= 0 {
		return all[i]
	}
	return condition{}
}

func (r *rig) terminate(grace time.Duration) {
	r.with(func() {
		now := time.Now().Add(r.skew)
		r.machine.Metadata.DeletionTimestamp, r.machine.Status.TerminationDeadline = timestamp(now), timestamp(now.Add(grace))
	})
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	if request.Method != http.MethodPost {
		r.calls = append(r.calls, time.Now())
	}
	if r.hang {
		r.mu.Unlock()
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	defer r.mu.Unlock()
	r.bearer = request.Header.Get("Authorization")
	w, now := httptest.NewRecorder(), time.Now().Add(r.skew)
	w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
	switch {
	case r.code != 0:
		http.Error(w, r.body, r.code)
	case request.Method == http.MethodPost:
		r.renewals++
		fmt.Fprintf(w, `{"status":{"token":"token-%d","expirationTimestamp":%q}}`, r.renewals, timestamp(now.Add(time.Hour)))
	case request.Method == http.MethodPatch:
		var applied applyBody
		if err := json.NewDecoder(request.Body).Decode(&applied); err != nil {
			return nil, err
		}
		if v := applied.Metadata.ResourceVersion; v != "" && v != r.machine.Metadata.ResourceVersion {
			w.WriteHeader(http.StatusConflict)
			break
		}
		r.machine.Metadata.ResourceVersion = timestamp(now)
		r.machine.Status.Conditions, r.beats = applied.Status.Conditions, append(r.beats, time.Now())
		r.stamps[applied.Status.Conditions[0].LastHeartbeatTime] = true
		fallthrough
	default:
		if err := json.NewEncoder(w).Encode(r.machine); err != nil {
			return nil, err
		}
	}
	return w.Result(), nil
}

// Name and Write make the rig a terminal.
func (r *rig) Name() string { return "pts/0" }

func (r *rig) Write(text []byte, _ time.Time) error {
	r.with(func() { r.warnings = append(r.warnings, string(text)) })
	return nil
}

func gaps(times []time.Time) []time.Duration {
	var all []time.Duration
	for i := 1; i < len(times); i++ {
		all = append(all, times[i].Sub(times[i-1]))
	}
	return all
}
