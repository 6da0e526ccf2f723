package trackerclient

import (
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// cannedBody answers every request with itself.
type cannedBody string

func (b cannedBody) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(b)))}, nil
}

func answering(body string) *Client { return &Client{transport: cannedBody(body), pacer: newPacer()} }

// Another program on the port must not read as an idle pod.
func FuzzOnlyAStatedAnswerIsTaken(f *testing.F) {
	for _, body := range []string{
		`{"total": 1, "processes": [{"pid": "42", "command": "bash", "user": "ann"}]}`, `{"total": 0, "sessions": []}`,
		`{"total": -1}`, `{"busy": false}`, `{"Busy": true, "reason": "job"}`, `{"busy": null}`, `{}`, `null`, `<html>`, ``,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		states := func(name string) bool {
			var fields map[string]json.RawMessage
			require.NoError(t, json.Unmarshal(body, &fields))
			for key := range fields {
				if strings.EqualFold(key, name) {
					return true
				}
			}
			return false
		}
		c := answering(string(body))
		if status, err := c.Status(t.Context(), netip.MustParseAddrPort("127.0.0.1:1"), ""); err == nil {
			require.True(t, states("total"))
			require.GreaterOrEqual(t, status.Total, 0)
		}
		if _, _, err := c.Busy(t.Context(), "http://127.0.0.1:1/"); err == nil {
			require.True(t, states("busy"))
		}
	})
}

// A reply that names no pod keeps every observation of a node as it is.
func FuzzOnlyTheSameTrackerSaysThatNothingChanged(f *testing.F) {
	for _, body := range []string{
		`{"cursor": {"run": "a", "scan": 7}}`, `{"cursor": {"run": "a", "scan": 9}, "pods": ["x"]}`, `{"cursor": {"run": "b", "scan": 7}}`,
		`{"cursor": {"run": "a", "scan": 6}}`, `{"cursor": {"run": "a", "scan": 7}, "pods": [1]}`, `{}`, `null`, `<html>`, ``,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		since := trackerapi.Cursor{Run: "a", Scan: 7}
		changes, err := decodeChanges(body, since)
		if err != nil {
			return
		}
		var stated trackerapi.NodeChanges
		require.NoError(t, json.Unmarshal(body, &stated))
		require.Equal(t, stated.Cursor, changes.Cursor)
		require.Len(t, changes.Pods, len(stated.Pods))
		require.Equal(t, since.Run, changes.Cursor.Run)
		require.GreaterOrEqual(t, changes.Cursor.Scan, since.Scan)
	})
}

func FuzzANodesReplyLosesNoContainerAndNoSignOfWork(f *testing.F) {
	for _, body := range []string{
		`{"containers": [{"id": "a", "podUID": "p", "sessions": [{"kind": "terminal"}]}, {"id": "b", "error": "denied"}], "cursor": {"run": "r", "scan": 1}}`,
		`{"lookedForWork": true, "containers": [{"id": "a", "work": [{"kind": "ssh", "idleSeconds": 3}]}], "later": {}}`, `{"containers": null}`, `[]`,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		status, err := answering(string(body)).NodeStatus(t.Context(), netip.MustParseAddrPort("127.0.0.1:1"))
		if err != nil {
			return
		}
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(body, &fields))
		var stated []trackerapi.Container
		if json.Unmarshal(fields["containers"], &stated) != nil {
			return
		}
		// A key that is given twice adds to the list.
		require.GreaterOrEqual(t, len(status.Containers), len(stated))
		for i, kept := range status.Containers[len(status.Containers)-len(stated):] {
			if len(stated[i].Sessions)+len(stated[i].Work) > 0 || stated[i].Error != "" {
				require.True(t, len(kept.Sessions)+len(kept.Work) > 0 || kept.Error != "")
			}
		}
	})
}
