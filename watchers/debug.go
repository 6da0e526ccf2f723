package watchers

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const (
	defaultDebugLimit = 1000
	maxDebugLimit     = 100_000
	maxDebugError     = 1024
)

// DebugHandler answers GET with JSON that lists the watchers' targets: the state, error and next poll of each. It
// leaves out values, which may be secret, but keys and errors still tell a lot, so serve it behind authentication.
//
// The query parameters are watcher (a name), state (present, absent or unknown), key (a part of one) and limit (the
// most targets to list for each watcher: 1,000 by default, and at most 100,000).
func DebugHandler(watchers ...Watcher) http.Handler {
	names := make([]string, len(watchers))
	for i, w := range watchers {
		names[i] = w.name()
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "use GET", http.StatusMethodNotAllowed)
			return
		}
		filter, err := parseDebugFilter(r.URL.Query(), names)
		if err != nil {
			// kubectl get --raw shows the cause of a 400 only if it comes as a Status.
			status := apierrors.NewBadRequest(err.Error()).Status()
			status.APIVersion, status.Kind = "v1", "Status"
			answerJSON(w, http.StatusBadRequest, status)
			return
		}
		reports := []watcherReport{}
		for _, watcher := range watchers {
			if filter.watcher == "" || filter.watcher == watcher.name() {
				reports = append(reports, watcher.report(filter))
			}
		}
		answerJSON(w, http.StatusOK, map[string][]watcherReport{"watchers": reports})
	})
}

func answerJSON[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(body) // The client has gone.
}

type debugFilter struct {
	watcher, state, key string
	limit               int
}

func parseDebugFilter(query url.Values, watchers []string) (debugFilter, error) {
	f := debugFilter{watcher: query.Get("watcher"), state: strings.ToLower(query.Get("state")), key: query.Get("key")}
	for name := range query {
		if !slices.Contains([]string{"watcher", "state", "key", "limit"}, name) {
			return f, fmt.Errorf("unknown parameter %.64q; allowed: watcher, state, key, limit", name)
		}
	}
	if f.watcher != "" && !slices.Contains(watchers, f.watcher) {
		return f, fmt.Errorf("unknown watcher %.64q; allowed: %s", f.watcher, strings.Join(watchers, ", "))
	}
	if !slices.Contains([]string{"", Present.String(), Absent.String(), Unknown.String()}, f.state) {
		return f, fmt.Errorf("unknown state %.64q; allowed: present, absent, unknown", f.state)
	}
	var err error
	if f.limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultDebugLimit))); err != nil || f.limit < 0 || f.limit > maxDebugLimit {
		return f, fmt.Errorf("limit must be a whole number from 0 to %d", maxDebugLimit)
	}
	return f, nil
}

type watcherReport struct {
	Name        string         `json:"name"`
	Running     bool           `json:"running"`
	Interval    string         `json:"interval"`
	Timeout     string         `json:"timeout"`
	Concurrency int            `json:"concurrency"`
	Rate        float64        `json:"rate,omitzero"`
	Burst       int            `json:"burst,omitzero"`
	Spread      bool           `json:"spread,omitzero"`
	PausedUntil time.Time      `json:"pausedUntil,omitzero"`
	ListError   string         `json:"listError,omitzero"`
	States      map[string]int `json:"states"`  // of all targets
	Waiting     int            `json:"waiting"` // of all targets, for a slot or a turn
	Omitted     int            `json:"omitted,omitzero"`
	Targets     []targetReport `json:"targets"`
}

type targetReport struct {
	Key   string    `json:"key"`
	UID   types.UID `json:"uid,omitzero"`
	Group string    `json:"group,omitzero"`
	State string    `json:"state"`
	Last  string    `json:"last,omitzero"`
	Error string    `json:"error,omitzero"`
	Since time.Time `json:"since,omitzero"`
	At    time.Time `json:"at,omitzero"`
	// NextPoll is a time, or one of "in flight", "waiting" and "none".
	NextPoll string `json:"nextPoll"`
}

// report takes the lock.
func (p *Poller[K, T, V]) report(filter debugFilter) watcherReport {
	r := p.summary()
	targets := p.snapshot()
	for i := range p.inBatches(len(targets)) {
		t := targets[i]
		if t.dropped {
			continue
		}
		if r.States[t.state().String()]++; t.waiting {
			r.Waiting++
		}
		switch {
		case filter.state != "" && filter.state != t.state().String():
		case filter.key != "" && !strings.Contains(fmt.Sprint(p.config.Topic.Key(t.value)), filter.key):
		case len(r.Targets) == filter.limit:
			r.Omitted++
		default:
			r.Targets = append(r.Targets, p.describe(t))
		}
	}
	slices.SortFunc(r.Targets, func(a, b targetReport) int { return cmp.Compare(a.Key, b.Key) })
	return r
}

// summary takes the lock.
func (p *Poller[K, T, V]) summary() watcherReport {
	p.mu.RLock()
	defer p.mu.RUnlock()
	r := watcherReport{
		Name: p.config.Name, Running: p.running(), States: map[string]int{}, Targets: []targetReport{},
		Interval: p.tuning.Interval.String(), Timeout: p.tuning.Timeout.String(), Concurrency: p.tuning.Concurrency, Spread: p.tuning.Spread,
	}
	if p.tuning.Rate > 0 {
		r.Rate, r.Burst = p.tuning.Rate, p.tuning.Burst
	}
	if p.config.Clock.Now().Before(p.turns.pausedUntil) {
		r.PausedUntil = p.turns.pausedUntil.UTC()
	}
	if p.listings.err != nil {
		r.ListError = plaintext.Line(fmt.Sprint(p.listings.err), maxDebugError)
	}
	return r
}

func (p *Poller[K, T, V]) describe(t *target[K, T, V]) targetReport {
	seen := t.observation()
	r := targetReport{
		Key: fmt.Sprint(p.config.Topic.Key(t.value)), UID: t.uid, State: seen.State.String(),
		Since: seen.Since.UTC(), At: seen.At.UTC(), NextPoll: p.nextPoll(t),
	}
	if t.group != nil {
		r.Group = t.group.name
	}
	if t.failure != nil {
		r.Last, r.Error = seen.Last.String(), plaintext.Line(t.failure.text, maxDebugError)
	}
	return r
}

// nextPoll is right to within a sweep for a target that is backing off.
func (p *Poller[K, T, V]) nextPoll(t *target[K, T, V]) string {
	var due instant
	switch {
	case t.probing:
		return "in flight"
	case t.waiting:
		return "waiting"
	case t.moment != nil:
		due = t.moment.at
	case p.run == nil || t.pinned || p.intervalOf(t) == Paused:
		return "none"
	default:
		due = max(p.instant(p.run.nextSweep), t.retryBy(p.tuning.Interval))
	}
	due = max(due, p.instant(p.turns.pausedUntil), p.instant(p.config.Clock.Now()))
	return p.timeOf(due).UTC().Format(time.RFC3339Nano)
}
