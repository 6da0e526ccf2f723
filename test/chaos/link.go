package main

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
)

// A mode is what is wrong with a link.
type mode string

const (
	// partition leaves requests unanswered. Every other one takes effect first, as if its reply were lost.
	partition mode = "partition"
	garbage   mode = "garbage"
	oversized mode = "oversized replies"
)

// None of these means "idle", "no instances" or "not found", though a careless reader could think so.
var garbageReplies = []struct {
	status int
	body   string
}{
	{http.StatusOK, `{}`},
	{http.StatusNotFound, "<html>no such page</html>"},
	{http.StatusOK, `{"total": 0, "instances": [], "items": [`},
	{http.StatusOK, "\x00\xff\x1b[2J"},
	{http.StatusOK, `null`},
	{http.StatusOK, ""},
	{http.StatusBadGateway, "bad gateway"},
}

// oversizedBytes is far above the limit on a tracker's or a provider's reply.
const oversizedBytes = 24 << 20

// link is a proxy between the operator and a server.
type link struct {
	*httptest.Server
	name   string
	next   http.Handler
	fault  atomic.Pointer[linkFault]
	serial atomic.Int64
}

type linkFault struct {
	mode mode
	hits atomic.Int64
	over chan struct{}
}

// newLink returns a link that is not started yet.
func newLink(name string, next http.Handler) *link {
	l := &link{name: name, next: next}
	l.Server = httptest.NewUnstartedServer(l)
	l.Config.ErrorLog = log.New(io.Discard, "", 0)
	return l
}

// fail breaks the link until repair is called.
func (l *link) fail(m mode) (repair func()) {
	fault := &linkFault{mode: m, over: make(chan struct{})}
	l.fault.Store(fault)
	return func() {
		l.fault.Store(nil)
		close(fault.over)
	}
}

// A linkSet has links that fail together. It is safe for concurrent use.
type linkSet struct {
	mu    sync.Mutex
	links []*link
}

func (s *linkSet) add(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links = append(s.links, l)
}

func (s *linkSet) all() []*link {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.links)
}

func proxyTo(address string, transport http.RoundTripper) (http.Handler, error) {
	target, err := url.Parse(address)
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
	}, err
}

func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fault := l.fault.Load()
	if fault == nil {
		l.next.ServeHTTP(w, r)
		return
	}
	fault.hits.Add(1)
	serial := int(l.serial.Add(1))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Connection", "close")
	switch fault.mode {
	case partition:
		if serial%2 == 0 {
			l.next.ServeHTTP(httptest.NewRecorder(), r)
		}
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice a client that gives up.
		select {
		case <-fault.over:
		case <-r.Context().Done():
		}
		panic(http.ErrAbortHandler)
	case garbage:
		reply := garbageReplies[serial%len(garbageReplies)]
		w.WriteHeader(reply.status)
		_, _ = io.WriteString(w, reply.body)
	case oversized:
		_, err := io.WriteString(w, `{"total": 0, "instances": [], "padding": "`)
		chunk := bytes.Repeat([]byte("x"), 64<<10)
		for sent := 0; err == nil && sent < oversizedBytes; sent += len(chunk) {
			_, err = w.Write(chunk)
		}
		_, _ = io.WriteString(w, `"}`)
	}
}
