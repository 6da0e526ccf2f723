package operator

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// reviewer is an API server that authenticates and authorizes the token "reader" alone.
type reviewer struct{ reviews atomic.Int32 }

func (a *reviewer) RoundTrip(r *http.Request) (*http.Response, error) {
	a.reviews.Add(1)
	body, err := io.ReadAll(r.Body)
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"status": {"authenticated": %t, "allowed": %[1]t, "user": {"username": "reader"}}}`, strings.Contains(string(body), "reader"))
	return w.Result(), err
}

func TestMadeUpTokensReachTheAPIServerAtALimitedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &reviewer{}
		filter, err := authenticateScrapers(&rest.Config{Host: "api.test", QPS: -1}, &http.Client{Transport: api})
		require.NoError(t, err)
		handler, err := filter(logr.Discard(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		require.NoError(t, err)
		admitted := func(token string) bool {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
			r.Header.Set("Authorization", "Bearer "+token)
			handler.ServeHTTP(w, r)
			return w.Code == http.StatusOK
		}

		require.True(t, admitted("reader"))
		for i, end := 0, time.Now().Add(10*time.Second); i < 1000 && time.Now().Before(end); i++ {
			require.False(t, admitted(fmt.Sprint("guess", i)))
		}
		before := api.reviews.Load()
		assert.InDelta(t, 60, before, 3, "a burst of 10, and 5 a second")
		assert.True(t, admitted("reader"))
		assert.Equal(t, before, api.reviews.Load(), "a known token is answered from memory")
	})
}
