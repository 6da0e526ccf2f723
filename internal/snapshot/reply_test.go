package snapshot

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestALargeReplyIsNeitherReadWithoutLimitNorQuotedWhole(t *testing.T) {
	for size, want := range map[int]string{1 << 20: "'Kind' is missing", maxReplyBytes: "too large"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"padding": "%s"}`, strings.Repeat("x", size))
		}))
		t.Cleanup(server.Close)
		c, closeIdle, err := Connect(&rest.Config{Host: server.URL})
		require.NoError(t, err)
		t.Cleanup(closeIdle)

		_, err = (&Store{Client: c, Namespace: "backups", Mirror: "networks"}).List(t.Context())
		require.Error(t, err)
		require.Less(t, len(err.Error()), 2000)
		assert.ErrorContains(t, err, want)
	}
}
