package kinds

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

var lists = map[string][]string{
	`{"kind": "List", "metadata": {"resourceVersion": "7"}, "items": [{"a": [1]}, {}]}`: {`{"a": [1]}`, `{}`},
	`{"items": [{}], "other": {"items": [1]}, "metadata": {"resourceVersion": "7"}}`:    {`{}`},
	`{"metadata": {"resourceVersion": "7"}, "items": null}`:                             nil,
}

func itemsOf(text string) (items []string, err error) {
	_, err = readList(strings.NewReader(text), func(item []byte) error {
		items = append(items, string(item))
		return nil
	})
	return items, err
}

func TestOnlyAWholeListIsRead(t *testing.T) {
	for text, want := range lists {
		items, err := itemsOf(text)
		require.NoError(t, err)
		assert.Equal(t, want, items)
		for length := range len(text) {
			_, err := itemsOf(text[:length])
			assert.Error(t, err, text[:length])
		}
	}
	for _, text := range []string{`{}`, `[]`, `null`, `{"items": []}`, `{"metadata": {"resourceVersion": "7"}, "items": {}}`} {
		_, err := itemsOf(text)
		assert.ErrorIs(t, err, errNotAList, text)
	}
}

// FuzzReadList checks that what is taken for a list starts with a JSON object, and yields only JSON.
func FuzzReadList(f *testing.F) {
	for text := range lists {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		items, err := itemsOf(text)
		if err != nil {
			return
		}
		require.NoError(t, json.NewDecoder(strings.NewReader(text)).Decode(&map[string]json.RawMessage{}))
		for _, item := range items {
			require.True(t, json.Valid([]byte(item)))
		}
	})
}

func TestAKindIsGoneOnlyIfNoVersionServesIt(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/apis/example.com":
			_, _ = fmt.Fprint(w, `{"versions": [{"groupVersion": "example.com/v3"}, {"groupVersion": "example.com/v2"}]}`)
		case "/apis/example.com/v2":
			_, _ = fmt.Fprint(w, `{"resources": [{"name": "networks", "kind": "Network", "verbs": ["watch"]}]}`)
		case "/apis/down.example.com":
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	c, err := NewClient(&rest.Config{Host: server.URL, QPS: -1}, server.Client())
	require.NoError(t, err)

	kind, found, err := c.FindAnyVersion(t.Context(), "example.com/v1", "Network")
	require.NoError(t, err)
	assert.True(t, found)
	assert.Equal(t, "v2", kind.Resource.Version)
	for apiVersion, known := range map[string]bool{"example.com/v1": true, "example.org/v1": true, "v1": true, "a/b/c": true, "down.example.com/v1": false} {
		_, found, err := c.FindAnyVersion(t.Context(), apiVersion, "Router")
		assert.False(t, found, apiVersion)
		assert.Equal(t, known, err == nil, apiVersion)
	}
}
