package source

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/internal/text/expression"
	"github.com/holdfast-operator/holdfast/internal/text/jsonlimit"
)

const (
	// MaxReplyBytes is for all the pages of one poll.
	MaxReplyBytes = 4 << 20
	maxValues     = 500_000
	maxCost       = 1_000_000
	// largeReply is the size from which replies are evaluated one at a time. Decoded, JSON can take 40 times its size.
	largeReply = 64 << 10
)

var evaluatingLarge sync.Mutex

// Reply is an HTTP reply, with all its pages joined.
type Reply struct {
	Status      int
	ContentType string
	Body        []byte
}

// Select evaluates spec.select over a reply, unless that could take a failure or a part for the whole answer.
func (s *Source) Select(ctx context.Context, reply Reply, now time.Time) (all bool, names []string, err error) {
	if len(reply.Body) >= largeReply {
		evaluatingLarge.Lock()
		defer evaluatingLarge.Unlock()
	}
	if s.api != nil {
		if err := checkStatus(reply.Status, s.selector); err != nil {
			return false, nil, err
		}
	}
	if !s.selector.ReadsBody {
		reply.Body = nil
	} else if err := reply.checkBody(); err != nil && (reply.succeeded() || len(reply.Body) >= largeReply) {
		return false, nil, err
	} else if err != nil {
		reply.Body = []byte("null") // The expression can still judge the status, and fails if it goes on to the body.
	}
	if all, names, err = s.selector.Names(ctx, expression.Reply{Body: reply.Body, Status: reply.Status, Now: now}); err != nil {
		return false, nil, failure(signal.ReasonSelectFailed, "select fails: %v", err)
	}
	return all, names, nil
}

func (r Reply) succeeded() bool { return r.Status/100 == 2 }

// checkStatus leaves a failure to an expression that reads the status. Any other would take an error for an empty list.
func checkStatus(status int, selector *expression.Expression) error {
	switch {
	case status == http.StatusTooManyRequests:
		return failure(signal.ReasonThrottled, "the server answered HTTP 429: poll less often")
	case status == http.StatusPartialContent:
		return failure(signal.ReasonBadReply, "the server answered HTTP 206, which is only a part of the reply")
	case status/100 == 3:
		return failure(signal.ReasonBadStatus, "the server answered HTTP %d, and redirects are not followed: use the final URL", status)
	case status/100 == 2 || selector.ReadsStatus:
		return nil
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return failure(signal.ReasonBadStatus, "the server answered HTTP %d: check tokenSecretRef or headersSecretRef", status)
	}
	return failure(signal.ReasonBadStatus, "the server answered HTTP %d", status)
}

// checkBody accepts whole JSON, and plain text that does not look like broken JSON. A login page is neither.
func (r Reply) checkBody() error {
	if !json.Valid(r.Body) {
		text := bytes.TrimSpace(r.Body)
		if media, _, _ := mime.ParseMediaType(r.ContentType); media != "text/plain" || len(text) == 0 || strings.ContainsRune(`{["<`, rune(text[0])) {
			return failure(signal.ReasonBadReply, "the reply, of %d bytes, is neither JSON nor plain text", len(r.Body))
		}
		return nil
	}
	if _, err := io.Copy(io.Discard, jsonlimit.Values(io.NopCloser(bytes.NewReader(r.Body)), maxValues)); err != nil {
		return failure(signal.ReasonBadReply, "the reply has over %d values: have the server filter it", maxValues)
	}
	if field := furtherPageField(r.Body); field != "" {
		return failure(signal.ReasonBadReply, "the reply's field %s says that there is a further page, and only a Link header is followed: ask for a larger page, or have the server filter", field)
	}
	if field := partialField(r.Body); field != "" {
		return failure(signal.ReasonBadReply, "the reply's field %s says that it may be incomplete", field)
	}
	return nil
}
