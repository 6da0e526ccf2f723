package trackerclient

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"sync"
	"time"
)

// pollTransport carries plain GETs, of which there is one for each pod in every sweep. It keeps one
// connection to each server, as an http.Transport would, but an idle one here is only a socket.
// There it is also two goroutines and their buffers, which outweigh all else that we keep for a pod.
type pollTransport struct {
	others http.RoundTripper

	mu   sync.Mutex
	idle map[string]*keptConn
}

type keptConn struct {
	*net.TCPConn
	expiry *time.Timer // nil until it is first kept
}

// buffers are lent to a connection for one exchange.
type buffers struct {
	limit io.LimitedReader
	in    *bufio.Reader
	out   *bufio.Writer
}

var spareBuffers = sync.Pool{New: func() any {
	return &buffers{in: bufio.NewReaderSize(nil, 1<<10), out: bufio.NewWriterSize(nil, 512)}
}}

func (t *pollTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet || request.URL.Scheme != "http" || request.URL.Port() == "" {
		return t.others.RoundTrip(request)
	}
	ctx := request.Context()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if conn := t.take(request.URL.Host); conn != nil {
		// A server may close a kept connection just as we use it, which says nothing about its health.
		if response, answered, err := t.exchange(conn, request); answered || ctx.Err() != nil {
			return response, blame(ctx, err)
		}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", request.URL.Host)
	if err != nil {
		return nil, blame(ctx, err)
	}
	response, _, err := t.exchange(&keptConn{TCPConn: conn.(*net.TCPConn)}, request)
	return response, blame(ctx, err)
}

// blame names the context's end, if it has come, as the reason for err.
func blame(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// exchange sends request and reads the reply's header. It takes conn over, and answered says whether
// any byte came back.
func (t *pollTransport) exchange(conn *keptConn, request *http.Request) (response *http.Response, answered bool, err error) {
	b := spareBuffers.Get().(*buffers)
	b.limit = io.LimitedReader{R: conn, N: maxHeaderBytes}
	b.in.Reset(&b.limit)
	b.out.Reset(conn)
	body := &replyBody{transport: t, request: request, conn: conn, buffers: b}
	body.disarm = context.AfterFunc(request.Context(), func() { _ = conn.Close() })

	if err = request.Write(b.out); err == nil {
		err = b.out.Flush()
	}
	for err == nil && (response == nil || interim(response)) {
		response, err = http.ReadResponse(b.in, request)
	}
	if err != nil {
		if b.limit.N == 0 {
			err = fmt.Errorf("the reply's headers exceed %d bytes", maxHeaderBytes)
		}
		answered = b.limit.N < maxHeaderBytes
		_ = body.Close()
		return nil, answered, err
	}
	b.limit.N = math.MaxInt64 // The caller limits the body.
	body.content, body.reusable = response.Body, !response.Close && response.StatusCode >= http.StatusOK
	body.ended = response.Body == http.NoBody
	response.Body = body
	return response, true, nil
}

func interim(response *http.Response) bool {
	return response.StatusCode/100 == 1 && response.StatusCode != http.StatusSwitchingProtocols
}

// take returns the connection kept for host, or nil. One that has been closed, or has been sent
// anything since its last reply, is dropped: those bytes must not pass for the next answer.
func (t *pollTransport) take(host string) *keptConn {
	t.mu.Lock()
	kept := t.idle[host]
	delete(t.idle, host)
	t.mu.Unlock()
	if kept == nil {
		return nil
	}
	kept.expiry.Stop()
	if !silent(kept.TCPConn) {
		_ = kept.Close()
		return nil
	}
	return kept
}

// keep reports whether there was room for conn.
func (t *pollTransport) keep(host string, conn *keptConn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idle[host] != nil {
		return false
	}
	t.idle[host] = conn
	if conn.expiry != nil {
		conn.expiry.Reset(idleTimeout)
		return true
	}
	conn.expiry = time.AfterFunc(idleTimeout, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.idle[host] == conn {
			delete(t.idle, host)
			_ = conn.Close()
		}
	})
	return true
}

// replyBody owns a connection until it is closed. It is for one goroutine.
type replyBody struct {
	transport       *pollTransport
	request         *http.Request
	conn            *keptConn
	buffers         *buffers // nil once closed
	disarm          func() bool
	content         io.Reader
	reusable, ended bool
}

func (r *replyBody) Read(p []byte) (int, error) {
	if r.buffers == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := r.content.Read(p)
	if err == io.EOF {
		r.ended = true
		return n, io.EOF
	}
	return n, blame(r.request.Context(), err)
}

// Close never reads the rest of a reply, which may be endless.
func (r *replyBody) Close() error {
	b := r.buffers
	if b == nil {
		return nil
	}
	clean := r.disarm() && r.reusable && r.ended && b.in.Buffered() == 0
	if !clean || !r.transport.keep(r.request.URL.Host, r.conn) {
		_ = r.conn.Close()
	}
	r.buffers = nil
	spareBuffers.Put(b)
	return nil
}
