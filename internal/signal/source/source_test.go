package source

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func newSource(t testing.TB, secrets *Secrets, manifest string) (*Source, error) {
	t.Helper()
	var spec v1alpha1.SignalSpec
	require.NoError(t, yaml.Unmarshal([]byte("# YAML\n{"+manifest+"}"), &spec))
	return New(spec, NewNetwork(secrets, func() bool { return false }))
}

func sourceOf(t testing.TB, secrets *Secrets, format string, args ...any) *Source {
	t.Helper()
	s, err := newSource(t, secrets, fmt.Sprintf(format, args...))
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// selecting returns a source that is only ever given replies, and makes no request.
func selecting(t testing.TB, expression string) *Source {
	t.Helper()
	return sourceOf(t, nil, `http: {url: "http://unused.invalid"}, select: %q`, expression)
}

func selected(t *testing.T, s *Source, now time.Time) []string {
	t.Helper()
	answer, err := s.Poll(t.Context(), now)
	require.NoError(t, err)
	return slices.Sorted(maps.Keys(answer.Names))
}

func TestSpecsThatAreRefused(t *testing.T) {
	const url = `http: {url: "http://a.invalid"}, `
	for manifest, want := range map[string]string{
		``:                                       "exactly one of",
		url:                                      "needs select",
		`http: {url: "ftp://a"}, select: "true"`: "must be http or https",
		`http: {url: "http://me:secret@a"}, select: "true"`:            "no user",
		`http: {url: "http://a", interval: 30ms}, select: "true"`:      "at least 100ms",
		`http: {url: "http://a", caBundle: junk}, select: "true"`:      "caBundle",
		url + `select: "body.map(r, r.name"`:                           "spec.select: line 1, column 19",
		url + `select: "status"`:                                       "of type int",
		url + `select: "[1]"`:                                          "of type list(int)",
		url + `select: "body.map(n, n.replace('a', 'b'))"`:             "replace is not available",
		url + `select: "true", for: soon`:                              "spec.for",
		`schedule: {cron: "0 22 * *", duration: 1h}`:                   "spec.schedule.cron",
		`schedule: {cron: "0 0 30 2 *", duration: 1h}`:                 "no such day",
		`schedule: {cron: "@every 1h", duration: 1h}`:                  "no fixed start",
		`schedule: {cron: "TZ=UTC", duration: 1h}`:                     "in timeZone",
		`schedule: {cron: "@daily", duration: 0s}`:                     "more than 0s",
		`schedule: {cron: "@daily", duration: 1h, timeZone: Local}`:    "is unknown",
		`schedule: {cron: "@daily", duration: 1h, timeZone: Berlin}`:   "is unknown",
		`schedule: {cron: "@daily", duration: 1h}, select: body.names`: "no body",
	} {
		_, err := newSource(t, nil, manifest)
		assert.ErrorContains(t, err, want, manifest)
	}
}

func TestForNeedsEveryPollToSelect(t *testing.T) {
	var body string
	s := sourceOf(t, nil, `http: {url: %q}, select: body, for: 1m`, serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
	type stages = map[string]signal.Stage
	for _, poll := range []struct {
		second int
		body   string
		want   stages
		next   time.Duration
	}{
		{0, `["a", "b"]`, stages{"a": signal.Pending, "b": signal.Pending}, time.Minute},
		{30, `["a"]`, stages{"a": signal.Pending}, 30 * time.Second},
		{60, `["a", "b"]`, stages{"a": signal.Due, "b": signal.Pending}, time.Minute},
		{90, `[`, stages{}, 0},
		{120, `["b"]`, stages{"b": signal.Pending}, time.Minute},
		{180, `["b"]`, stages{"b": signal.Due}, 0},
	} {
		body = poll.body
		answer, _ := s.Poll(t.Context(), noon.Add(time.Duration(poll.second)*time.Second))
		assert.Equal(t, poll.want, answer.Names, poll.second)
		assert.Equal(t, poll.next, answer.Next, poll.second)
	}
}

func TestTheCostLimitAllowsTheLargestClusterAndNoSquare(t *testing.T) {
	var results []string
	for i := range 5000 {
		results = append(results, fmt.Sprintf(`{"metric": {"instance": "Node-%d:9100"}, "value": [1.5, "1"]}`, i))
	}
	reply := Reply{Status: http.StatusOK, Body: []byte(`{"result": [` + strings.Join(results, ",") + `]}`)}
	_, names, err := selecting(t, `body.result.filter(r, double(r.value[1]) > 0).map(r, r.metric.instance.split(':')[0].lowerAscii())`).Select(t.Context(), reply, noon)
	require.NoError(t, err)
	require.Len(t, names, 5000)
	assert.Equal(t, "node-4999", names[4999])

	_, _, err = selecting(t, `body.result.all(a, body.result.all(b, has(b.value)))`).Select(t.Context(), reply, noon)
	assert.ErrorContains(t, err, "costs more than the limit")
}

func TestAMessageInPlaceOfTheAnswerIsNotAnEmptyAnswer(t *testing.T) {
	for expression, body := range map[string]string{
		`has(body.freeze) && body.freeze`:                          "null",
		`body.?items.orValue([])`:                                  "Service starting",
		`body.filter(a, has(a.labels.node)).map(a, a.labels.node)`: `{"error": "backend down"}`,
		`body.filter(a, has(a.node)).map(a, a.node)`:               `{"error": "backend down"}`,
	} {
		_, _, err := selecting(t, expression).Select(t.Context(), Reply{Status: http.StatusOK, ContentType: "text/plain", Body: []byte(body)}, noon)
		assertUnknown(t, err, signal.ReasonSelectFailed, "select fails")
	}
}

func TestListsOfListsAreJoinedWithinALimit(t *testing.T) {
	_, names, err := selecting(t, "body.map(i, i.nodes.map(n, n.name))").Select(t.Context(),
		Reply{Status: http.StatusOK, Body: []byte(`[{"nodes": [{"name": "a"}, {"name": "b"}]}, {"nodes": []}, {"nodes": [{"name": "c"}]}]`)}, noon)
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "c"}, names)

	_, _, err = selecting(t, "body.map(i, body)").Select(t.Context(), Reply{Status: http.StatusOK, Body: []byte("[" + strings.Repeat(`"a",`, 999) + `"a"]`)}, noon)
	assert.ErrorContains(t, err, "costs more than the limit")
}

func FuzzReply(f *testing.F) {
	f.Add(`{"items": ["a"], "meta": {"next": "x"}}`, `{"items": ["b"], "meta": {}}`)
	f.Add(`["a", 1]`, `<a>; rel="prev next", <`)
	s := selecting(f, "body.items")
	f.Fuzz(func(t *testing.T, first, second string) {
		assert.Contains(t, second, nextLink(http.Header{"Link": {second}}))
		assert.LessOrEqual(t, retryAfter(http.Header{"Retry-After": {first}, "Date": {second}}, noon), maxPause)
		if _, _, err := s.Select(t.Context(), Reply{Status: http.StatusOK, Body: []byte(first)}, noon); err == nil {
			assert.True(t, json.Valid([]byte(first)))
		}
		if body, err := joinPages([]json.RawMessage{[]byte(first), []byte(second)}, 0); err == nil {
			assert.True(t, json.Valid(body))
		}
	})
}
