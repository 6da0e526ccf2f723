package trackerclient

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// nowhere is never dialled, since the clients that get it have a canned transport.
var nowhere = netip.MustParseAddrPort("127.0.0.1:1")

// filled returns head, item as often as fits, and tail, in just under size bytes.
func filled(head, item, tail string, size int) string {
	return head + strings.Repeat(item, (size-len(head)-len(tail)-1)/len(item)) + tail
}

func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// The bound counts garbage too. Decoded into slices, these lists allocate 30 to 200 times their size.
func TestAStatusAllocatesASmallMultipleOfItsSize(t *testing.T) {
	for name, parts := range map[string][3]string{
		"sessions":      {`{"total":1,"sessions":[`, `{},`, `{}]}`},
		"null sessions": {`{"total":1,"sessions":[`, `null,`, `{}]}`},
		"processes":     {`{"total":1,"processes":[`, `{},`, `{}]}`},
		"repeated key":  {`{"total":1,`, `"sessions":[{},{},{},{},{},{},{},{},{},{}],`, `"a":1}`},
		"unknown list":  {`{"total":1,"a":[`, `{},`, `{}]}`},
		"bad UTF-8":     {`{"total":1,"blind":"`, "\xff", `"}`},
	} {
		body := filled(parts[0], parts[1], parts[2], trackerapi.MaxReplyBytes)
		c := answering(body)
		assert.Less(t, allocated(func() {
			_, err := c.Status(t.Context(), nowhere, "")
			require.NoError(t, err, name)
		}), 7*len(body), name)
	}
}

func TestAnOverLongListIsCutAndEndsInASessionInUse(t *testing.T) {
	const idle = `{"idleSeconds":9999}`
	for listed, cut := range map[int]bool{maxSessions: false, maxSessions + 1: true, 5000: true} {
		sessions := `"sessions":[` + strings.Repeat(idle+",", listed-1) + idle + `]`
		status, err := answering(`{"total":0,`+sessions+`}`).Status(t.Context(), nowhere, "")
		require.NoError(t, err)
		node, err := answering(`{"containers":[{`+sessions+`}]}`).NodeStatus(t.Context(), nowhere)
		require.NoError(t, err)
		for _, got := range [][]trackerapi.Session{status.Sessions, node.Containers[0].Sessions} {
			assert.LessOrEqual(t, len(got), maxSessions+1)
			assert.Equal(t, cut, got[len(got)-1].IdleSeconds == 0, listed)
		}
	}
}

// login-protector's tracker lists every process that has a terminal.
func TestLoginProtectorsTrackerMayListThousandsOfProcesses(t *testing.T) {
	const process = `{"pid":"12345","command":"cc1plus","user":"ann"}`
	status, err := answering(`{"total":15000,"processes":[`+strings.Repeat(process+",", 14999)+process+`]}`).Status(t.Context(), nowhere, "")
	require.NoError(t, err)
	assert.Equal(t, 15000, status.Total)
	assert.Nil(t, status.Sessions)
	require.Len(t, status.Processes, trackerapi.MaxProcesses)
	assert.Equal(t, "ann", status.Processes[0].User)
}

func TestAWarningsFailuresAreCut(t *testing.T) {
	result, err := answering(filled(`{"written":2,"failures":[`, `{},`, `{}]}`, maxSmallReply)).Warn(t.Context(), nowhere, nowhere, trackerapi.Warning{})
	require.NoError(t, err)
	assert.Equal(t, 2, result.Written)
	assert.Len(t, result.Failures, maxFailures)
}

func TestOneTenantsContainersDoNotFailTheNodesReply(t *testing.T) {
	idle := trackerapi.Session{Kind: trackerapi.KindTerminal, Terminal: "pts/0", Command: strings.Repeat("<", 15), IdleSeconds: 9999}
	var node trackerapi.NodeStatus
	for i := range 1900 {
		idle.ContainerID = fmt.Sprintf("%064x", i)
		node.Containers = append(node.Containers, trackerapi.Container{ID: idle.ContainerID, Sessions: slices.Repeat([]trackerapi.Session{idle}, trackerapi.MaxSessions)})
	}
	node.Containers = append(node.Containers, trackerapi.Container{ID: "other", Sessions: []trackerapi.Session{idle, {User: "ann", IdleSeconds: 1}, idle}})
	body, err := json.Marshal(node)
	require.NoError(t, err)
	require.Greater(t, len(body), 8<<20)

	got, err := answering(string(body)).NodeStatus(t.Context(), nowhere)
	require.NoError(t, err)
	require.Len(t, got.Containers, len(node.Containers))
	assert.Equal(t, node.Containers[0], got.Containers[0])
	assert.Equal(t, []trackerapi.Session{{ContainerID: "other", User: "ann", IdleSeconds: 1}}, got.Containers[1900].Sessions)
}

func TestANodesReplyIsWholeOrAnError(t *testing.T) {
	for body, want := range map[string]string{
		`{"new":{"a":[1]},"containers":null}`:            "",
		`{"containers":[{"id":"a"}`:                      "JSON we expect",
		`{"containers":[{"id":"a"}]`:                     "JSON we expect",
		`{"containers":[]}{}`:                            "more follows",
		`{"containers":{}}`:                              "not a list",
		`[]`:                                             `"{" is missing`,
		filled(`{"containers":[`, `{},`, ``, 1<<17):      "more than 20000 containers",
		filled(`{"containers":[{"id":"`, `x`, ``, 3<<20): "answered more than 1048576 bytes",
	} {
		_, err := answering(body).NodeStatus(t.Context(), nowhere)
		if want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
	got, err := answering(`{"containers":[{"id":"odd","sessions":[{"startedAt":"never"}]},{"id":"fine"}]}`).NodeStatus(t.Context(), nowhere)
	require.NoError(t, err)
	assert.Contains(t, got.Containers[0].Error, "never")
	assert.Equal(t, trackerapi.Container{ID: "fine"}, got.Containers[1])
}

// bodies answers each request with what its function returns.
type bodies func(*http.Request) io.Reader

func (b bodies) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(b(r))}, nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestLargeRepliesShareOneRateBetweenTenants(t *testing.T) {
	large := filled(`{"total":1`, ` `, `}`, trackerapi.MaxReplyBytes)
	for name, stallAfter := range map[string]int{"complete": len(large), "stalled": 2 * unpacedBytes} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const crowd = 200
				var read atomic.Int64
				shared := newPacer()
				greedy := &Client{pacer: shared, transport: bodies(func(r *http.Request) io.Reader {
					body := strings.NewReader(large[:stallAfter])
					return readerFunc(func(p []byte) (int, error) {
						if body.Len() == 0 && stallAfter < len(large) {
							<-r.Context().Done()
							return 0, r.Context().Err()
						}
						n, err := body.Read(p)
						read.Add(int64(n))
						return n, err
					})
				})}
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				var calls sync.WaitGroup
				for range crowd {
					calls.Go(func() { _, _ = greedy.For("greedy").Status(ctx, nowhere, "") })
				}
				synctest.Wait()
				soon, cancelSoon := context.WithTimeout(ctx, time.Second/4)
				defer cancelSoon()
				_, err := (&Client{pacer: shared, transport: cannedBody(large)}).For("other").Status(soon, nowhere, "")
				assert.NoError(t, err)
				calls.Wait()
				assert.LessOrEqual(t, read.Load(), int64(crowd*unpacedBytes+pacedBurst+pacedBytesPerSecond))
				assert.Empty(t, shared.turns)
			})
		})
	}
}

func TestErrorsTellTheNetworkFromTheFormat(t *testing.T) {
	status := func(ctx context.Context, address netip.AddrPort) error {
		_, err := New(nil).Status(ctx, address, "")
		return err
	}
	withBody := func(code int, body string) string {
		return fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s", code, len(body), body)
	}
	long := strings.Repeat("9", 100_000)
	for _, tc := range []struct{ reply, want string }{
		{"", `^cannot connect to http://.*: EOF$`},
		{"-ERR unknown command\r\n", `did not answer the JSON we expect: its reply is not HTTP`},
		{withBody(200, "<html>"), `did not answer the JSON we expect: invalid character`},
		{withBody(200, `{"total":1,"sessions":7}`), `did not answer the JSON we expect: .* a list`},
		{withBody(200, `{"total":`+long+`}`), `did not answer the JSON we expect: .*9\.\.\.$`},
		{withBody(200, `{"total":1,"sessions":[{"startedAt":"`+long+`"}]}`), `did not answer the JSON we expect: .*9\.\.\.$`},
		{withBody(500, "cannot scan:\x1b no /proc\r\nsecond line"), `answered HTTP 500: cannot scan: no /proc$`},
		{withBody(500, long), `answered HTTP 500: 9+\.\.\.$`},
		{withBody(404, ""), `answered HTTP 404$`},
	} {
		err := status(t.Context(), serve(t, func(conn net.Conn, _ int) { send(conn, tc.reply); _ = conn.Close() }))
		require.Error(t, err)
		assert.Regexp(t, tc.want, err.Error())
		assert.Less(t, len(err.Error()), 2*maxCause)
	}

	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	err := status(ctx, serve(t, func(net.Conn, int) {}))
	assert.ErrorContains(t, err, "/status timed out")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}
