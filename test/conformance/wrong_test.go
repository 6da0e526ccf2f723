package conformance_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/conformance"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

// exchange is one request to a correct provider, which a flaw may tamper with.
type exchange struct {
	*http.Request
	fake *fakeprovider.Provider
	uid  string
}

// A flaw runs before the request, and edits the answer after it.
type flaw struct {
	name, breaks string
	before       func(e exchange)
	after        func(e exchange, body string) string
}

func replacing(pattern, with string) func(exchange, string) string {
	return func(_ exchange, body string) string { return regexp.MustCompile(pattern).ReplaceAllString(body, with) }
}

func TestEachRuleCatchesAWrongProvider(t *testing.T) {
	var firstCreated string
	for _, f := range []flaw{
		{name: "404 without a code", breaks: "an unknown instance", after: replacing(`.*NotFound.*`, "not found")},
		{name: "null for no instances", breaks: "a new cluster", after: replacing(`\[\]`, "null")},
		{name: "open to deletes", breaks: "every call needs", before: func(e exchange) {
			if e.Method == http.MethodDelete {
				e.Header.Set("Authorization", "Bearer "+e.fake.Token)
			}
		}},
		{name: "wrong code", breaks: "a malformed create", after: replacing(`Invalid`, "BadRequest")},
		{name: "takes any config", breaks: "a bad config"},
		{name: "lower-case state", breaks: "a new instance", after: replacing(`Running`, "running")},
		{name: "upper-case key", breaks: "a new instance", after: replacing(`"id"`, `"ID"`)},
		{name: "lagging list", breaks: "a new instance", after: replacing(`\[.*\]`, "[]")},
		{name: "echoes the credential", breaks: "a new instance", after: func(e exchange, body string) string {
			credential, _ := e.fake.Credential(e.uid)
			return strings.Replace(body, "{", `{"token":"`+credential.Token+`",`, 1)
		}},
		{name: "launches on every create", breaks: "a repeated create", before: func(e exchange) {
			if e.Method == http.MethodPut {
				e.fake.Vanish(e.uid)
			}
		}},
		{name: "races", breaks: "concurrent creates", after: func(e exchange, body string) string {
			if e.Method == http.MethodPut && e.fake.TotalLaunches() == 2 {
				return strings.Replace(body, "fake-2", rand.Text(), 1)
			}
			return body
		}},
		{name: "looks in every cluster", breaks: "clusters are separate", before: func(e exchange) {
			if _, exists := e.fake.Instance(e.uid); exists && e.fake.TotalLaunches() == 1 {
				firstCreated = e.URL.Path
			} else if exists && path.Base(firstCreated) == e.uid {
				e.URL.Path = firstCreated
			}
		}},
		{name: "first page only", breaks: "the pages hold", after: replacing(`,"nextPageToken":"[^"]*"`, "")},
		{name: "ignores the page token", breaks: "the pages hold", before: func(e exchange) { e.URL.RawQuery = "" }},
		{name: "one provider ID", breaks: "the pages hold", after: replacing(`fake://[^"]*`, "fake://x")},
		{name: "never starts", breaks: "an instance comes to run", after: replacing(`Running`, "Pending")},
		{name: "never ends", breaks: "delete ends", before: func(e exchange) { e.fake.SetLinger(true) }},
		{name: "delete does nothing", breaks: "delete ends", before: func(e exchange) {
			if e.Method == http.MethodDelete {
				e.Method = http.MethodGet
			}
		}},
		{name: "relaunches", breaks: "a late create", before: func(e exchange) {
			if instance, _ := e.fake.Instance(e.uid); e.Method == http.MethodPut && instance.State != "" && e.fake.Live() < e.fake.TotalLaunches() {
				e.fake.Vanish(e.uid)
			}
		}},
	} {
		t.Run(f.name, func(t *testing.T) {
			failed := f.check(t.Context())
			require.NotEmpty(t, failed, "the suite passed")
			assert.True(t, strings.HasPrefix(failed[0], f.breaks), "want %q to fail first, got %q", f.breaks, failed)
		})
	}
	assert.Empty(t, flaw{}.check(t.Context()), "without a flaw, the same rig passes")
}

func (f flaw) check(ctx context.Context) (failed []string) {
	fake := fakeprovider.New()
	defer fake.Close()
	fake.SetPageSize(1)
	right := providerapi.NewHandler(fake, func() string { return fake.Token })
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		e := exchange{r.Clone(r.Context()), fake, path.Base(r.URL.Path)}
		if f.before != nil {
			f.before(e)
		}
		answer := httptest.NewRecorder()
		right.ServeHTTP(answer, e.Request)
		body := answer.Body.String()
		if f.after != nil {
			body = f.after(e, body)
		}
		w.WriteHeader(answer.Code)
		_, _ = w.Write([]byte(body))
	}))
	defer server.Close()

	target := conformance.Target{URL: server.URL, Token: fake.Token, Patience: 50 * time.Millisecond}
	if f.breaks == "a bad config" {
		target.BadConfig = json.RawMessage(`{"bad": true}`)
	}
	conformance.Check(ctx, target, func(rule string, err error) {
		if err != nil {
			failed = append(failed, rule+": "+err.Error())
		}
	})
	return failed
}
