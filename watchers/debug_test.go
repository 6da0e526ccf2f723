package watchers

import (
	"errors"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func debugQuery(t *testing.T, query string) url.Values {
	values, err := url.ParseQuery(query)
	require.NoError(t, err)
	return values
}

func TestTheDebugHandlerListsTargetsWithoutTheirValues(t *testing.T) {
	withRig(t, Tuning{Interval: time.Hour, Rate: 1, Burst: 3}, func(t *testing.T, r *rig) {
		r.config.Name = "things"
		r.config.Interval = func(target thing, _ Observation[int]) time.Duration {
			return map[thing]time.Duration{"paused": Paused, "a/1": time.Minute, "failing": time.Minute}[target]
		}
		r.lists("a/1", "failing", "hung", "queued", "paused")
		r.set(answers(Present, 424242), "a/1")
		r.set(fails(errors.New("no\x1b")), "failing")
		r.set(answersAfter(time.Hour, Present), "hung")
		r.start()
		get := func(query string) string {
			return assert.HTTPBody(DebugHandler(r).ServeHTTP, http.MethodGet, "/", debugQuery(t, query))
		}
		assert.JSONEq(t, `{"watchers": [{
			"name": "things", "running": true, "interval": "1h0m0s", "timeout": "1s", "concurrency": 64, "rate": 1, "burst": 3,
			"states": {"present": 1, "unknown": 4}, "waiting": 1,
			"targets": [
				{"key": "a", "uid": "1", "state": "present", "since": "2000-01-01T00:00:00Z", "at": "2000-01-01T00:00:00Z", "nextPoll": "2000-01-01T00:01:00Z"},
				{"key": "failing", "state": "unknown", "last": "unknown", "error": "no", "since": "2000-01-01T00:00:00Z", "at": "2000-01-01T00:00:00Z", "nextPoll": "2000-01-01T00:01:00Z"},
				{"key": "hung", "state": "unknown", "nextPoll": "in flight"},
				{"key": "paused", "state": "unknown", "nextPoll": "none"},
				{"key": "queued", "state": "unknown", "nextPoll": "waiting"}
			]
		}]}`, get(""))

		filtered := get("watcher=things&state=Unknown&key=u&limit=1")
		assert.Contains(t, filtered, `"key": "hung"`)
		assert.Contains(t, filtered, `"omitted": 2`)

		r.set(fails(RetryAfter(2*time.Hour, errDown)), "queued")
		r.pass(time.Minute)
		assert.Contains(t, get("key=hung"), `"pausedUntil": "2000-01-01T02:00:01Z"`)
		assert.Contains(t, get("key=hung"), `"nextPoll": "2000-01-01T02:00:01Z"`)
	})
}

func TestTheDebugHandlerSaysWhatIsWrongWithARequest(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.config.Name = "things"
		handler := DebugHandler(r).ServeHTTP
		for query, want := range map[string]string{
			"watcher=thing": "allowed: things", "state=ok": "allowed: present", "limit=-1": "from 0 to", "limit=1e9": "from 0 to", "name=a": "unknown parameter",
		} {
			assert.HTTPStatusCode(t, handler, http.MethodGet, "/", debugQuery(t, query), http.StatusBadRequest)
			assert.HTTPBodyContains(t, handler, http.MethodGet, "/", debugQuery(t, query), want)
		}
		assert.HTTPStatusCode(t, handler, http.MethodPost, "/", nil, http.StatusMethodNotAllowed)
		assert.HTTPBodyContains(t, handler, http.MethodGet, "/", nil, `"running": false`)
	})
}

func FuzzADebugQueryStaysWithinItsLimit(f *testing.F) {
	for _, query := range []string{"", "watcher=tty&state=Present&key=a&limit=5", "limit=-1", "x=%zz"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text) // The server also passes over what it cannot parse.
		if filter, err := parseDebugFilter(query, []string{"tty"}); err == nil {
			require.True(t, filter.limit >= 0 && filter.limit <= maxDebugLimit)
			require.Contains(t, []string{"", "tty"}, filter.watcher)
		}
	})
}
