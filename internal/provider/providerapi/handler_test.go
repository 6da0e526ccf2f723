package providerapi

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The provider is nil, so a request that got through would panic.
func TestBadRequestsNeverReachTheProvider(t *testing.T) {
	const path = "/v1/clusters/c/instances"
	for _, c := range []struct {
		token, method, path, body string
		status                    int
		want                      string
	}{
		{"", "GET", path, "", 401, "Unauthorized"},
		{"t", "GET", "/v1/clusters/a%2Fb/instances", "", 400, "the cluster must be"},
		{"t", "DELETE", path + "/%2E%2E", "", 400, "the Machine UID must be"},
		{"t", "DELETE", path + "/*", "", 400, "the Machine UID must be"},
		{"t", "GET", path + "?pageToken=" + strings.Repeat("x", maxPageToken+1), "", 400, "pageToken is longer"},
		{"t", "PUT", path + "/u", `{"machine":{"uid":"u","name":"a\nb"}}`, 400, "machine.name must be"},
		{"t", "PUT", path + "/u", `{"machine":{"uid":"u"},"config":[]}`, 400, "must be an object"},
		{"t", "PUT", path + "/u", strings.Repeat(" ", maxRequest+1), 400, "larger than 1 MiB"},
		{"t", "GET", "/v2", "", 404, "404 page not found"},
	} {
		request, answer := httptest.NewRequest(c.method, c.path, strings.NewReader(c.body)), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+c.token)
		NewHandler(nil, func() string { return c.token }).ServeHTTP(answer, request)
		assert.Equal(t, c.status, answer.Code, c.want)
		assert.Contains(t, answer.Body.String(), c.want)
	}
}

func TestPlainHTTPDialsOnlyLoopback(t *testing.T) {
	assert.NoError(t, onlyLoopback("tcp", "127.3.2.1:80", nil))
	assert.NoError(t, onlyLoopback("tcp", "[::1]:80", nil))
	assert.ErrorIs(t, onlyLoopback("tcp", "192.0.2.1:80", nil), errNotLoopback)

	client, err := NewClient("http://localhost", "t", nil)
	if assert.NoError(t, err) {
		assert.Nil(t, client.transport.Proxy)
	}
}
