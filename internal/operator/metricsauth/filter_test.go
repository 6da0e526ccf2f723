package metricsauth

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// apiServer knows the token "reader", and lets it scrape until that is revoked.
type apiServer struct{ revoked bool }

func (a *apiServer) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"status": {"authenticated": %t, "allowed": %t}}`, strings.Contains(string(body), "reader"), !a.revoked)
	return w.Result(), err
}

func TestGuessesCannotKeepAKnownScraperFromBeingCheckedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &apiServer{}
		filter, err := New(&rest.Config{Host: "api.test", QPS: -1}, &http.Client{Transport: api})
		require.NoError(t, err)
		handler, err := filter(logr.Discard(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		require.NoError(t, err)
		scrape := func(token string) int {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
			r.Header.Set("Authorization", "Bearer "+token)
			handler.ServeHTTP(w, r)
			return w.Code
		}
		laterAmidGuesses := func() int {
			time.Sleep(allowedFor + time.Second)
			for i := 0; scrape(fmt.Sprint("guess", i)) != http.StatusTooManyRequests; i++ {
				require.Less(t, i, 100, "guesses are never limited")
			}
			return scrape("reader")
		}

		require.Equal(t, http.StatusOK, scrape("reader"))
		assert.Equal(t, http.StatusOK, laterAmidGuesses())
		api.revoked = true
		assert.Equal(t, http.StatusForbidden, laterAmidGuesses())
		assert.Equal(t, http.StatusTooManyRequests, laterAmidGuesses(), "a token that was refused is a stranger's")
	})
}
