package trackerclient

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func reply(total int) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\n{\"total\":%d}", total)
}

// serve calls answer for each request, with the number of its connection, counted from one.
func serve(t *testing.T, answer func(conn net.Conn, number int)) netip.AddrPort {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for number := 1; ; number++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(t.Context(), func() { _ = conn.Close() })
			go answerEach(conn, func() { answer(conn, number) })
		}
	}()
	return listener.Addr().(*net.TCPAddr).AddrPort()
}

func answerEach(conn net.Conn, answer func()) {
	for in := bufio.NewReader(conn); ; answer() {
		if _, err := http.ReadRequest(in); err != nil {
			return
		}
	}
}

func send(conn net.Conn, text string) { _, _ = io.WriteString(conn, text) }

func total(t *testing.T, c *Client, address netip.AddrPort) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	status, err := c.Status(ctx, address, "")
	require.NoError(t, err)
	return status.Total
}

func TestAConnectionIsKeptOnlyAfterACleanReply(t *testing.T) {
	for name, tc := range map[string]struct {
		reply      func(number int) string
		connection int
	}{
		"plain":         {reply, 1},
		"interim first": {func(n int) string { return "HTTP/1.1 103 Early Hints\r\n\r\n" + reply(n) }, 1},
		"chunked": {func(n int) string {
			return fmt.Sprintf("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nb\r\n{\"total\":%d}\r\n0\r\n\r\n", n)
		}, 1},
		"told to close": {func(n int) string { return strings.Replace(reply(n), "\r\n", "\r\nConnection: close\r\n", 1) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			c, address := New(nil), serve(t, func(conn net.Conn, number int) { send(conn, tc.reply(number)) })
			assert.Equal(t, 1, total(t, c, address))
			assert.Equal(t, tc.connection, total(t, c, address))
		})
	}
}

func TestAReplyThatNobodyAskedForIsNotTheNextAnswer(t *testing.T) {
	closed := make(chan struct{})
	c, address := New(nil), serve(t, func(conn net.Conn, number int) {
		send(conn, reply(number)+reply(0))
		if number == 1 {
			_, _ = io.Copy(io.Discard, conn)
			close(closed)
		}
	})
	require.Equal(t, 1, total(t, c, address))
	select {
	case <-closed:
	case <-time.After(idleTimeout / 2):
		require.Fail(t, "the connection was kept")
	}
	assert.Equal(t, 2, total(t, c, address))
}

// net/http's default transport keeps 100 connections in all. The sidecars here are in-memory pipes.
func TestEverySidecarKeepsItsConnection(t *testing.T) {
	const sidecars = 300
	var dials atomic.Int32
	c := New(nil)
	transport := c.transport.(*http.Transport)
	defer transport.CloseIdleConnections()
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		dials.Add(1)
		ours, theirs := net.Pipe()
		go answerEach(theirs, func() { send(theirs, reply(0)) })
		return ours, nil
	}
	for range 2 {
		for port := range uint16(sidecars) {
			total(t, c, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port+1))
		}
	}
	assert.EqualValues(t, sidecars, dials.Load())
}

func TestNoProxyIsUsedAndNothingIsDecompressed(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := io.WriteString(w, `{"total":0}`)
	require.NoError(t, errors.Join(err, w.Close()))
	c := New(nil)
	_, err = c.Status(t.Context(), serve(t, func(conn net.Conn, _ int) {
		send(conn, fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s", zipped.Len(), &zipped))
	}), "")
	assert.ErrorContains(t, err, "did not answer the JSON we expect")
	// No request can show this, because net/http exempts loopback from the environment's proxy.
	assert.Nil(t, c.transport.(*http.Transport).Proxy)
}

func TestAKeptConnectionThatClosesUnansweredIsReplaced(t *testing.T) {
	var requests atomic.Int32
	c, address := New(nil), serve(t, func(conn net.Conn, number int) {
		if requests.Add(1) == 2 {
			_ = conn.Close()
		}
		send(conn, reply(number))
	})
	assert.Equal(t, 1, total(t, c, address))
	assert.Equal(t, 2, total(t, c, address))
}

func TestALateReplyIsNotTheNextAnswer(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	gaveUp := make(chan struct{})
	c, address := New(nil), serve(t, func(conn net.Conn, number int) {
		giveUp()
		<-gaveUp
		send(conn, reply(number))
	})
	_, err := c.Status(ctx, address, "")
	close(gaveUp)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 2, total(t, c, address))
}

func TestHeadersAreLimited(t *testing.T) {
	for _, text := range []string{
		"HTTP/1.1 200 OK\r\nPadding: " + strings.Repeat("x", maxHeaderBytes),
		strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", maxHeaderBytes),
	} {
		_, err := New(nil).Status(t.Context(), serve(t, func(conn net.Conn, _ int) { send(conn, text) }), "")
		assert.ErrorContains(t, err, "headers exceeded 8192 bytes")
	}
}
