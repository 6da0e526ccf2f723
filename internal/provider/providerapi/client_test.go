package providerapi_test

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	api "github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

const (
	token = "s3cret-token"
	good  = `{"id":"i","machine":{"uid":"u"},"state":"Running"}`
)

func newClient(t *testing.T, url, token string, ca []byte) *api.Client {
	client, err := api.NewClient(url, token, ca)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func clientOf(t *testing.T, handler http.HandlerFunc) *api.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return newClient(t, server.URL, token+"\n", nil)
}

func answering(t *testing.T, status int, body string) *api.Client {
	return clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		assert.NotEqual(t, "/elsewhere", r.URL.Path)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func TestATokenIsTheSameHoweverItIsSaved(t *testing.T) {
	for _, content := range []string{"ab", "ab\n", "\n ab \r\n\r\n", "\uFEFFab\r\n", "\xff\xfea\x00b\x00\r\x00\n\x00", "\xfe\xff\x00a\x00b"} {
		got, err := api.ParseToken([]byte(content))
		require.NoError(t, err, "%q", content)
		assert.Equal(t, "ab", got, "%q", content)

		client := newClient(t, answeringWithItsToken(t), content, nil)
		instance, err := client.Get(t.Context(), "c", "u")
		require.NoError(t, err)
		assert.Equal(t, "Bearer ab", instance.ID, "%q", content)
	}
}

func answeringWithItsToken(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, strings.Replace(good, `"i"`, fmt.Sprintf("%q", r.Header.Get("Authorization")), 1))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestNewClientRefusesBadInput(t *testing.T) {
	for _, c := range []struct{ url, token, ca, want string }{
		{"http://provider.invalid", token, "", "must be https"},
		{"http://127.0.0.1.invalid", token, "", "must be https"},
		{"ftp://127.0.0.1", token, "", "must be https"},
		{"https://ann:" + token + "@provider.invalid", token, "", "no user"},
		{"https://provider.invalid/?a", token, "", "query"},
		{"https://", token, "", "a host"},
		{"https://provider.invalid", " \n", "", "empty"},
		{"https://provider.invalid", token + "\nX: y", "", "printable"},
		{"https://provider.invalid", token, "nonsense", "no PEM"},
	} {
		_, err := api.NewClient(c.url, c.token, []byte(c.ca))
		require.ErrorContains(t, err, c.want, c.url)
		assert.NotContains(t, err.Error(), token)
	}
}

func TestOnlyAWellFormedAnswerIsBelieved(t *testing.T) {
	with := func(fields string) string { return strings.TrimSuffix(good, "}") + "," + fields + "}" }
	for name, c := range map[string]struct {
		status int
		body   string
		want   api.Code
	}{
		"good":              {200, with(`"later":1`), ""},
		"not found":         {404, `{"code":"NotFound"}`, api.CodeNotFound},
		"a proxy's 404":     {404, "Not Found", api.CodeInternal},
		"a proxy's 400":     {400, "Bad Request", api.CodeInternal},
		"a proxy's 429":     {429, "", api.CodeThrottled},
		"NotFound in a 500": {500, `{"code":"NotFound"}`, api.CodeInternal},
		"unknown code":      {418, `{"code":"Tea"}`, api.CodeInternal},
		"redirect":          {307, "", api.CodeInternal},
		"a login page":      {200, "<html>", api.CodeInternal},
		"empty":             {200, "{}", api.CodeInternal},
		"another Machine":   {200, with(`"machine":{"uid":"v"}`), api.CodeInternal},
		"unknown state":     {200, with(`"state":"Gone"`), api.CodeInternal},
		"long ID":           {200, with(`"id":"` + strings.Repeat("i", 257) + `"`), api.CodeInternal},
		"escape":            {200, with(`"providerID":"\u001b[2J"`), api.CodeInternal},
		"many addresses":    {200, with(`"addresses":["a"` + strings.Repeat(`,"a"`, 16) + `]`), api.CodeInternal},
		"huge":              {200, good + strings.Repeat(" ", 8<<20), api.CodeInternal},
	} {
		_, err := answering(t, c.status, c.body).Get(t.Context(), "c", "u")
		assert.Equal(t, c.want, api.CodeOf(err), "%s: %v", name, err)
	}
}

func TestADoubtfulListingIsAnError(t *testing.T) {
	for body, want := range map[string]string{
		`{}`:                                   `"instances"`,
		`{"instances":null}`:                   `"instances"`,
		`{"instances":[` + good + `,{}]}`:      "bad instance",
		`{"instances":[],"nextPageToken":"a"}`: "repeated a page token",
	} {
		all, err := api.ListAll(t.Context(), answering(t, 200, body), "c")
		assert.ErrorContains(t, err, want)
		assert.Empty(t, all)
	}
	pages := 0
	_, err := api.ListPages(func(string) (api.Page, error) {
		pages++
		return api.Page{NextPageToken: fmt.Sprint(pages)}, nil
	})
	assert.ErrorContains(t, err, "more than 10000 pages")
}

func TestListAllReturnsEveryPageOrNothing(t *testing.T) {
	fake := fakeprovider.New()
	defer fake.Close()
	fake.SetPageSize(2)
	for _, uid := range []string{"a", "b", "c", "d", "e"} {
		fake.Add("c", api.Instance{Machine: api.Machine{UID: uid}})
	}
	client := newClient(t, fake.URL+"/", fake.Token, nil)
	all, err := api.ListAll(t.Context(), client, "c")
	require.NoError(t, err)
	assert.Len(t, all, 5)

	fake.SetHook(func(_ context.Context, call fakeprovider.Call) error {
		if call.PageToken == "d" {
			return errors.New("the last page is lost")
		}
		return nil
	})
	all, err = api.ListAll(t.Context(), client, "c")
	assert.EqualError(t, err, "Internal: the last page is lost")
	assert.Empty(t, all)
}

func TestErrorsCrossTheWireAndAreNotRetried(t *testing.T) {
	fake := fakeprovider.New()
	defer fake.Close()
	client := newClient(t, fake.URL, fake.Token, nil)
	for i, code := range []api.Code{api.CodeInvalid, api.CodeForbidden, api.CodeNotFound, api.CodeThrottled, api.CodeInternal, api.CodeNoCapacity} {
		fake.SetHook(func(context.Context, fakeprovider.Call) error {
			return &api.Error{Code: code, Message: "why", RetryAfter: 1500 * time.Millisecond}
		})
		_, err := client.Get(t.Context(), "c", "u")
		assert.Equal(t, &api.Error{Code: code, Message: "why", RetryAfter: 2 * time.Second}, err)
		assert.Equal(t, i+1, fake.Calls(fakeprovider.Get))
	}
}

func TestAMessageIsOneShortLineWithoutSecrets(t *testing.T) {
	client := answering(t, 500, `{"code":"Internal","message":"a\n\u001bs3cret\u0000-token agent-token `+strings.Repeat("x", 900)+`"}`)
	_, err := client.Create(t.Context(), "c", api.CreateRequest{Machine: api.Machine{UID: "u"}, Credential: agentapi.Credential{Token: "agent-token"}})
	assert.Regexp(t, `^Internal: a \[redacted\] \[redacted\] x{485}\.\.\.$`, err.Error())
}

func TestNoAnswerReadsTheSameEachTime(t *testing.T) {
	reset := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
	})
	_, first := reset.Delete(t.Context(), "c", "u")
	_, second := reset.Delete(t.Context(), "c", "u")
	assert.Equal(t, api.CodeUnreachable, api.CodeOf(first))
	assert.Equal(t, first, second)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := clientOf(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).Get(ctx, "c", "u")
	assert.Regexp(t, `^Unreachable: no answer from [0-9.:]+ timed out$`, err.Error())
}

func TestTLSIsVerified(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, good) }))
	defer server.Close()
	_, err := newClient(t, server.URL, token, nil).Get(t.Context(), "c", "u")
	assert.ErrorContains(t, err, "unknown authority")

	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for _, bundle := range [][]byte{ca, base64.StdEncoding.AppendEncode(nil, ca)} {
		_, err = newClient(t, server.URL, token, bundle).Get(t.Context(), "c", "u")
		assert.NoError(t, err)
	}
}

func TestSixteenCallersKeepTheirConnections(t *testing.T) {
	const callers = 16
	var (
		arrived atomic.Int32
		ports   sync.Map
		gates   = [2]chan struct{}{make(chan struct{}), make(chan struct{})}
	)
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		n := arrived.Add(1) - 1
		_, known := ports.LoadOrStore(r.RemoteAddr, true)
		assert.Equal(t, n >= callers, known)
		if n%callers == callers-1 {
			close(gates[n/callers])
		}
		<-gates[n/callers]
		_, _ = io.WriteString(w, good)
	})
	for range gates {
		var group sync.WaitGroup
		for range callers {
			group.Go(func() {
				_, err := client.Get(t.Context(), "c", "u")
				assert.NoError(t, err)
			})
		}
		group.Wait()
	}
}
