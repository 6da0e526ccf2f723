package source

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/text/expression"
	"github.com/holdfast-operator/holdfast/internal/text/textfile"
	"github.com/holdfast-operator/holdfast/internal/version"
)

const (
	maxPages = 100
	// maxPause keeps one absurd Retry-After from stopping a Signal for good.
	maxPause = duration.Day
)

// unescaped matches what people leave as it is in a query, as in PromQL, and a request line cannot carry.
var unescaped = regexp.MustCompile(`%[[:xdigit:]]{2}|[^-\w.~!$&'()*+,=:@/?]`)

// api is an HTTP source.
type api struct {
	spec      v1alpha1.HTTPSource
	url       *url.URL
	network   *Network
	transport *http.Transport

	// known has the pages of the last whole reply that came with an ETag, by URL.
	known map[string]page
	// pause answers each poll until pausedUntil. The poller's own RetryAfter would pause every Signal.
	pause       error
	pausedUntil time.Time
}

type page struct {
	Reply
	etag, next string
	// continues is set by one of pageHeaders.
	continues bool
}

func newAPI(spec v1alpha1.HTTPSource, network *Network) (*api, error) {
	target, err := url.Parse(spec.URL)
	if err != nil || (target.Scheme != "http" && target.Scheme != "https") || target.Hostname() == "" || target.User != nil || strings.Contains(spec.URL, "#") {
		return nil, errors.New("url must be http or https, on one line, with a host and with no user, password or #")
	}
	target.RawQuery = unescaped.ReplaceAllStringFunc(target.RawQuery, func(s string) string {
		if len(s) == len("%20") && s[0] == '%' {
			return s
		}
		return url.PathEscape(s)
	})
	roots, err := providerapi.ParseCABundle([]byte(spec.CABundle))
	if err != nil {
		return nil, err
	}
	a := &api{spec: spec, url: target, network: network, transport: network.shared}
	if roots != nil {
		a.transport = network.newTransport(roots)
	}
	return a, nil
}

func (a *api) close() {
	if a.transport != a.network.shared {
		a.transport.CloseIdleConnections()
	}
}

// fetch returns the whole reply. It gets only the first page for a selector that does not read the body.
func (a *api) fetch(ctx context.Context, now time.Time, selector *expression.Expression) (Reply, error) {
	if now.Before(a.pausedUntil) {
		return Reply{}, a.pause
	}
	header, err := a.header(ctx)
	if err != nil {
		return Reply{}, err
	}
	var bodies []json.RawMessage
	known, room := map[string]page{}, MaxReplyBytes
	for target := a.url; ; {
		p, err := a.get(ctx, target, header, room, now)
		if err != nil {
			return Reply{}, err
		}
		if p.etag != "" && p.succeeded() {
			known[target.String()] = p
		}
		bodies, room = append(bodies, p.Body), room-len(p.Body)
		switch {
		case len(bodies) > 1 && p.Status != http.StatusOK:
			return Reply{}, failure(signal.ReasonBadStatus, "the server answered HTTP %d for page %d", p.Status, len(bodies))
		case !selector.ReadsBody || !p.succeeded() || (p.next == "" && !p.continues):
			a.known = known
			return joined(p.Reply, bodies)
		case p.next == "":
			return Reply{}, failure(signal.ReasonBadReply, "a header says that there is a further page, and no Link header says where: ask for a larger page")
		case len(bodies) == maxPages:
			return Reply{}, failure(signal.ReasonBadReply, "the reply has over %d pages: ask for larger ones, or have the server filter", maxPages)
		}
		if target, err = target.Parse(p.next); err != nil || target.Scheme != a.url.Scheme || !strings.EqualFold(target.Host, a.url.Host) || target.User != nil {
			return Reply{}, failure(signal.ReasonBadReply, "page %d is not on %s://%s, and the token goes nowhere else", len(bodies)+1, a.url.Scheme, a.url.Host)
		}
	}
}

func joined(last Reply, bodies []json.RawMessage) (_ Reply, err error) {
	if len(bodies) > 1 {
		evaluatingLarge.Lock()
		defer evaluatingLarge.Unlock()
		if last.Body, err = joinPages(bodies, 0); err != nil {
			return Reply{}, failure(signal.ReasonBadReply, "the reply cannot be joined: %v", errPagesDiffer)
		}
	}
	return last, nil
}

func (a *api) header(ctx context.Context) (http.Header, error) {
	header := http.Header{"Accept": {"application/json, text/plain;q=0.9, */*;q=0.1"}, "User-Agent": {"holdfast/" + version.String()}}
	if ref := a.spec.HeadersSecretRef; ref != nil {
		if err := a.network.secrets.addHeaders(ctx, ref.Name, header); err != nil {
			return nil, err
		}
	}
	if ref := a.spec.TokenSecretRef; ref != nil {
		token, err := a.network.secrets.Token(ctx, *ref)
		if err != nil {
			return nil, err
		}
		header.Set("Authorization", "Bearer "+token)
	}
	return header, nil
}

// get makes one request, straight through the transport, so that no redirect is followed.
func (a *api) get(ctx context.Context, target *url.URL, header http.Header, room int, now time.Time) (page, error) {
	request := (&http.Request{Method: http.MethodGet, URL: target, Header: header.Clone()}).WithContext(ctx)
	known, conditional := a.known[target.String()]
	if conditional {
		request.Header.Set("If-None-Match", known.etag)
	}
	// Through a proxy we dial only the proxy, so an address that is spelled out is checked here too.
	if err := a.network.checkHost(target.Hostname()); err != nil {
		return page{}, err
	}
	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return page{}, a.unreachable(ctx, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(room)+1))
	if wait := retryAfter(response.Header, now); wait > 0 && response.StatusCode >= http.StatusBadRequest {
		a.pausedUntil = now.Add(wait)
		a.pause = failure(signal.ReasonThrottled, "the server answered HTTP %d with Retry-After, and is not asked again before then", response.StatusCode)
		return page{}, a.pause
	}
	if err != nil {
		return page{}, a.unreachable(ctx, err)
	}
	p := page{
		Reply: Reply{Status: response.StatusCode, ContentType: response.Header.Get("Content-Type"), Body: body},
		etag:  response.Header.Get("ETag"), next: nextLink(response.Header),
		continues: slices.ContainsFunc(pageHeaders, func(name string) bool { return response.Header.Get(name) != "" }),
	}
	if conditional && p.Status == http.StatusNotModified {
		// An unchanged page can have gained a successor, and a 304 need not repeat any header.
		known.next, known.continues = cmp.Or(p.next, known.next), known.continues || p.continues
		p = known
	}
	if len(p.Body) > room {
		return page{}, failure(signal.ReasonBadReply, "the reply is larger than %d MiB: have the server filter it", MaxReplyBytes>>20)
	}
	if bytes.HasPrefix(p.Body, []byte("\uFEFF")) {
		p.Body = textfile.Decode(p.Body)
	}
	return p, nil
}

func (a *api) unreachable(ctx context.Context, err error) error {
	if errors.Is(err, errLinkLocal) {
		return errLinkLocal
	}
	return failure(signal.ReasonUnreachable, "no answer from %s: %s", a.url.Host, providerapi.Cause(cmp.Or(ctx.Err(), err)))
}

// retryAfter reads seconds or a date. A date is measured from the server's own, since our clocks may differ.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxPause)
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		now = sent
	}
	return min(until.Sub(now), maxPause)
}
