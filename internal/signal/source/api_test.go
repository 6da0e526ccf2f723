package source

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

// private stands in every reply, query and Secret that an error must not quote.
const private = "hunter2"

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// answer takes headers as names and values in turn.
func answer(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Add(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func assertUnknown(t *testing.T, err error, reason, message string) {
	t.Helper()
	problem := requeue.AsProblem(err)
	require.NotNil(t, problem, "%v", err)
	assert.Equal(t, reason, problem.Reason)
	assert.Contains(t, problem.Message, message)
	assert.NotContains(t, problem.Message, private)
}

func TestRepliesThatAreUnknown(t *testing.T) {
	var strayed atomic.Int32
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { strayed.Add(1) })
	const list = `{"items": ["hunter2"]}`
	for name, c := range map[string]struct {
		handler         http.HandlerFunc
		reason, message string
	}{
		"an error with an empty list": {answer(500, `{"items": []}`), signal.ReasonBadStatus, "HTTP 500"},
		"a refused token":             {answer(401, private), signal.ReasonBadStatus, "check tokenSecretRef"},
		"a redirect":                  {answer(302, list, "Location", elsewhere+"/"+private), signal.ReasonBadStatus, "not followed"},
		"a 304 that nobody asked for": {answer(304, ""), signal.ReasonBadStatus, "HTTP 304"},
		"a part":                      {answer(206, list), signal.ReasonBadReply, "only a part"},
		"too many requests":           {answer(429, list), signal.ReasonThrottled, "HTTP 429"},
		"no content":                  {answer(204, ""), signal.ReasonBadReply, "of 0 bytes"},
		"a login page":                {answer(200, "<html>hunter2"), signal.ReasonBadReply, "neither JSON"},
		"broken JSON":                 {answer(200, list[:20]), signal.ReasonBadReply, "neither JSON"},
		"a cut connection":            {answer(200, list, "Content-Length", "99"), signal.ReasonUnreachable, "no answer"},
		"too large":                   {answer(200, list+strings.Repeat(" ", MaxReplyBytes)), signal.ReasonBadReply, "larger than 4 MiB"},
		"too many values":             {answer(200, "["+strings.Repeat("0,", maxValues)+"0,0]"), signal.ReasonBadReply, "values"},
		"another shape":               {answer(200, `{"hunter2": 1}`), signal.ReasonSelectFailed, "no such key: items"},
		"not names":                   {answer(200, `{"items": [{"a": "hunter2"}]}`), signal.ReasonSelectFailed, "item 1"},
		"null for the list":           {answer(200, `{"items": null}`), signal.ReasonSelectFailed, "null"},
		"a page on another server":    {answer(200, list, "Link", "<"+elsewhere+`?hunter2>; rel="next"`), signal.ReasonBadReply, "goes nowhere else"},
		"pages in a circle":           {answer(200, list, "Link", `</>; rel=next`), signal.ReasonBadReply, "over 100 pages"},
		"a page with no link":         {answer(200, list, "X-Next-Page", "2"), signal.ReasonBadReply, "further page"},
		"a token for the next page":   {answer(200, `{"items": [], "nextPageToken": "hunter2"}`), signal.ReasonBadReply, "nextpagetoken"},
		"a store that has failed":     {answer(200, `{"status": "success", "items": [], "warnings": ["remote_read: hunter2"]}`), signal.ReasonBadReply, "field warnings"},
		"a partial result":            {answer(200, `{"items": [], "isPartial": true}`), signal.ReasonBadReply, "field isPartial"},
		"GraphQL's errors":            {answer(200, `{"items": [], "data": {}, "errors": [{"message": "hunter2"}]}`), signal.ReasonBadReply, "field errors"},
		"not HTTP": {func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
				fmt.Fprintln(conn, private)
				_ = conn.Close()
			}
		}, signal.ReasonUnreachable, "no answer"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := sourceOf(t, nil, `http: {url: "%s?key=hunter2"}, select: body.items`, serve(t, c.handler)).Poll(t.Context(), noon)
			assertUnknown(t, err, c.reason, c.message)
		})
	}
	assert.Zero(t, strayed.Load())
}

func TestAReplyThatNeverEndsIsUnknown(t *testing.T) {
	s := sourceOf(t, nil, `http: {url: %q}, select: body`, serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "[]")
		assert.NoError(t, http.NewResponseController(w).Flush())
		<-r.Context().Done()
	}))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := s.Poll(ctx, noon)
	assertUnknown(t, err, signal.ReasonUnreachable, "time")
}

func TestRepliesThatSelectEverything(t *testing.T) {
	for expression, handler := range map[string]http.HandlerFunc{
		`status == 503`:                answer(503, "<html>"),
		`status == 404 || body.frozen`: answer(404, "<html>"),
		`body == 'frozen'`:             answer(200, "frozen\n", "Content-Type", "text/plain"),
		`body.data == {}`:              answer(200, `{"status": "success", "data": {}, "errors": [], "warnings": ["PromQL info: metric might not be a counter"]}`),
		`body.frozen`:                  answer(200, "\uFEFF"+`{"frozen": true}`),
		`timestamp(body.until) > now`:  answer(200, `{"until": "2030-01-01T12:00:01Z"}`),
	} {
		got, err := sourceOf(t, nil, `http: {url: %q}, select: %q`, serve(t, handler), expression).Poll(t.Context(), noon)
		require.NoError(t, err, expression)
		assert.Equal(t, signal.Due, got.All, expression)
	}
}

func TestFieldsThatAnnounceAFurtherPage(t *testing.T) {
	for body, want := range map[string]string{
		`{"metadata": {"continue": "x"}}`:  "metadata.continue",
		`{"@odata.nextLink": "https://a"}`: "odatanextlink",
		`{"NextToken": "x"}`:               "nexttoken",
		`{"has_more": true}`:               "hasmore",
		`{"more": true}`:                   "more",
		`{"isLast": false}`:                "islast",
		`{"next": "abc", "results": []}`:   "next",
		`{"data": {"org": {"runners": {"pageInfo": {"hasNextPage": true}}}}}`: "pageinfo.hasnextpage",
		`{"links": [{"rel": "self"}, {"rel": "next"}]}`:                       "links",
		`{"meta": {"page": {"after": "x"}}}`:                                  "meta.page.after",
		`{"next": "https://a?page=2", "results": []}`:                         "next",
		`{"_links": {"next": {"href": "/2"}}}`:                                "links.next",
		`{"response_metadata": {"next_cursor": "x"}}`:                         "responsemetadata.nextcursor",

		`{"metadata": {"continue": ""}, "next": null, "has_more": false, "isLast": true}`: "",
		`{"next": "2030-01-01", "items": [{"has_more": true}]}`:                           "",
	} {
		assert.Equal(t, want, furtherPageField([]byte(body)), body)
	}
}

// The pages have the shape of GitHub's list of runners.
func TestPagesAreFollowedToTheEndAndEachHasItsETag(t *testing.T) {
	var pages, failing, whole atomic.Int32
	pages.Store(2)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		page = max(page, 1)
		etag := fmt.Sprintf(`W/"%d"`, page)
		if w.Header().Set("ETag", etag); page < int(pages.Load()) {
			w.Header().Set("Link", fmt.Sprintf(`<http://%[1]s/?page=1>; rel="first", <http://%[1]s/?page=%d>; rel="next"`, r.Host, page+1))
		}
		switch {
		case page == int(failing.Load()):
			w.WriteHeader(http.StatusBadGateway)
		case r.Header.Get("If-None-Match") == etag:
			w.WriteHeader(http.StatusNotModified)
		default:
			whole.Add(1)
			fmt.Fprintf(w, `{"total_count": 2, "runners": [{"name": "r%d"}]}`, page)
		}
	})
	s := sourceOf(t, nil, `http: {url: %q}, select: "status == 200 ? body.runners.map(r, r.name) : []"`, url)
	for range 3 {
		assert.Equal(t, []string{"r1", "r2"}, selected(t, s, noon))
	}
	assert.EqualValues(t, 2, whole.Load())

	pages.Store(3)
	assert.Equal(t, []string{"r1", "r2", "r3"}, selected(t, s, noon))
	failing.Store(2)
	_, err := s.Poll(t.Context(), noon)
	assertUnknown(t, err, signal.ReasonBadStatus, "HTTP 502 for page 2")
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for name, headers := range map[string][]string{
		"seconds":                    {"Retry-After", "120"},
		"a date on the server's own": {"Date", "Mon, 01 Jan 2001 00:00:00 GMT", "Retry-After", "Mon, 01 Jan 2001 00:02:00 GMT"},
	} {
		var calls atomic.Int32
		s := sourceOf(t, nil, `http: {url: %q}, select: body`, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if calls.Add(1) == 1 {
				answer(http.StatusForbidden, "", headers...)(w, r)
			}
			fmt.Fprint(w, `["a"]`)
		}))
		for _, now := range []time.Time{noon, noon.Add(119 * time.Second)} {
			_, err := s.Poll(t.Context(), now)
			assertUnknown(t, err, signal.ReasonThrottled, "Retry-After")
		}
		assert.EqualValues(t, 1, calls.Load(), name)
		assert.Equal(t, []string{"a"}, selected(t, s, noon.Add(120*time.Second)), name)
	}
}

func TestAQueryMayBeWrittenAsItIsTyped(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "[%q]", r.FormValue("q")) })
	s := sourceOf(t, nil, `http: {url: '%s?q=up{job=~"a|é"} %% 2 > 0 %%2B 1'}, select: body`, url)
	assert.Equal(t, []string{`up{job=~"a|é"} % 2 > 0 + 1`}, selected(t, s, noon))
}

func TestTheCABundleIsWhatIsTrusted(t *testing.T) {
	server := httptest.NewUnstartedServer(answer(200, `["a"]`))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := sourceOf(t, nil, `http: {url: %q}, select: body`, server.URL).Poll(t.Context(), noon)
	assertUnknown(t, err, signal.ReasonUnreachable, "certificate")
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	assert.Equal(t, []string{"a"}, selected(t, sourceOf(t, nil, `http: {url: %q, caBundle: %q}, select: body`, server.URL, bundle), noon))
}

func TestSecrets(t *testing.T) {
	secret := func(name, key, value string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "own", Name: name}, Data: map[string][]byte{key: []byte(value)}}
	}
	token, ours := secret("token", "token", "first\n"), secret("holdfast-ca", "token", private)
	ours.Labels = map[string]string{identity.LabelManagedBy: identity.Manager}
	api := fake.NewClientBuilder().WithObjects(token, ours, secret("headers", "X-Api-Key", "key\r\n"), secret("lines", "token", "hunter2\nhunter2")).Build()
	clock := clocktesting.NewFakeClock(noon)
	secrets := NewSecrets(api, "own", clock)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "[%q, %q]", r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"))
	})
	with := func(refs string) *Source { return sourceOf(t, secrets, `http: {url: %q, %s}, select: body`, url, refs) }

	s := with(`tokenSecretRef: {name: token, key: token}, headersSecretRef: {name: headers}`)
	assert.Equal(t, []string{"Bearer first", "key"}, selected(t, s, noon))
	token.Data["token"] = []byte("second")
	require.NoError(t, api.Update(t.Context(), token))
	clock.Step(secretLife)
	assert.Equal(t, []string{"Bearer second", "key"}, selected(t, s, noon))

	for refs, want := range map[string]string{
		`tokenSecretRef: {name: none, key: token}`:        "no Secret none in namespace own",
		`tokenSecretRef: {name: token, key: other}`:       "no key other",
		`tokenSecretRef: {name: lines, key: token}`:       "key token of Secret lines",
		`tokenSecretRef: {name: holdfast-ca, key: token}`: "holdfast's own",
		`headersSecretRef: {name: lines}`:                 "not one line",
	} {
		_, err := with(refs).Poll(t.Context(), noon)
		assertUnknown(t, err, signal.ReasonSecretUnusable, want)
	}
}
