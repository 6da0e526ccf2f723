package kinds

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

var tunnels = Kind{Name: "Tunnel", Namespaced: true, Resource: schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "tunnels"}}

// server is the transport of a real client-go client. The test answers each request itself, in the API server's
// wire format. It is also the feed's Sink.
type server struct {
	t        *testing.T
	client   *Client
	requests chan *request

	mu    sync.Mutex
	calls []string
}

type request struct {
	*http.Request
	t     *testing.T
	reply chan *http.Response
}

// withServer runs test in a synctest bubble, so that backoff and timeouts take no real time.
func withServer(t *testing.T, test func(*testing.T, *server)) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{t: t, requests: make(chan *request)}
		var err error
		s.client, err = NewClient(&rest.Config{Host: "http://kinds.invalid", QPS: -1}, &http.Client{Transport: s})
		require.NoError(t, err)
		test(t, s)
	})
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	pending := &request{r, s.t, make(chan *http.Response, 1)}
	select {
	case s.requests <- pending:
	case <-r.Context().Done():
	}
	select {
	case response := <-pending.reply:
		return response, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func (s *server) next() *request {
	s.t.Helper()
	select {
	case r := <-s.requests:
		return r
	case <-time.After(time.Hour):
		require.FailNow(s.t, "the feed made no request")
		return nil
	}
}

// synced starts a feed, and answers its first list and watch.
func (s *server) synced(items ...string) (*Feed, *openWatch) {
	s.t.Helper()
	feed := s.client.Follow(s.t.Context(), tunnels, nil, "", s)
	s.next().list("10", "", items...)
	w := s.next().watch("10")
	s.told()
	return feed, w
}

func (r *request) answer(code int, body io.ReadCloser) {
	r.reply <- &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
	synctest.Wait()
}

func (r *request) answerText(code int, body string) {
	r.answer(code, io.NopCloser(strings.NewReader(body)))
}

func (r *request) list(version, next string, items ...string) {
	r.t.Helper()
	require.Empty(r.t, r.FormValue("watch"), "expected a list")
	r.answerText(http.StatusOK, fmt.Sprintf(
		`{"apiVersion": "example.com/v1", "items": [%s], "kind": "TunnelList", "metadata": {"continue": %q, "resourceVersion": %q}}`,
		strings.Join(items, ","), next, version))
}

func (r *request) fail(err *apierrors.StatusError) {
	r.answerText(int(err.ErrStatus.Code), statusJSON(r.t, err))
}

// watch accepts a watch, which must start at that resourceVersion.
func (r *request) watch(from string) *openWatch {
	r.t.Helper()
	require.Equal(r.t, "true", r.FormValue("watch"), "expected a watch")
	require.Equal(r.t, from, r.FormValue("resourceVersion"))
	body, stream := io.Pipe()
	context.AfterFunc(r.Context(), func() { _ = stream.CloseWithError(r.Context().Err()) })
	r.answer(http.StatusOK, body)
	return &openWatch{r.t, stream}
}

type openWatch struct {
	t      *testing.T
	stream *io.PipeWriter
}

func (w *openWatch) send(change watch.EventType, object string) {
	w.t.Helper()
	require.NoError(w.t, json.NewEncoder(w.stream).Encode(metav1.WatchEvent{Type: string(change), Object: runtime.RawExtension{Raw: []byte(object)}}))
	synctest.Wait()
}

func (w *openWatch) end() {
	_ = w.stream.Close()
	synctest.Wait()
}

func tunnel(name, version string) string {
	return fmt.Sprintf(`{"apiVersion": "example.com/v1", "kind": "Tunnel", "metadata": {"name": %q, "resourceVersion": %q}}`, name, version)
}

func statusJSON(t *testing.T, err *apierrors.StatusError) string {
	status := err.ErrStatus
	status.APIVersion, status.Kind = "v1", "Status"
	data, marshalErr := json.Marshal(status)
	require.NoError(t, marshalErr)
	return string(data)
}

func (s *server) Put(obj *unstructured.Unstructured) {
	s.note("put " + obj.GetName() + "@" + obj.GetResourceVersion())
}
func (s *server) Remove(key types.NamespacedName) { s.note("remove " + key.Name) }
func (s *server) Synced()                         { s.note("synced") }
func (s *server) Broken(error)                    { s.note("broken") }

func (s *server) note(call string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call)
}

// told returns the calls of the sink since it was last called.
func (s *server) told() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := strings.Join(s.calls, ", ")
	s.calls = nil
	return calls
}
