package watchers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

// webhookReadTimeout is how long a sender has for its body.
const webhookReadTimeout = 10 * time.Second

// WebhookConfig configures [Poller.Webhook]. Only Secret is required.
type WebhookConfig[T any] struct {
	// Secret returns the token, or the key of the HMAC. It is called for every request, so that a rotated secret
	// applies at once, and should read a file or a cache. Space around it is ignored. An empty one admits nobody.
	Secret func(ctx context.Context) ([]byte, error)
	// HMAC demands a signature of the body, and not a token. That is an HMAC-SHA256 or HMAC-SHA512 in hex or base64,
	// which may follow "sha256=", "sha512=" or "v1=". Of several, separated by commas, one must be right.
	HMAC bool
	// Header holds the token or the signature. The default is Authorization, with the scheme Bearer, or under HMAC
	// X-Hub-Signature-256.
	Header string
	// Targets returns those that an authenticated request is about, often from [Poller.Dependents]. Only their keys
	// are read, and unknown ones are ignored. An error answers 400. The default is all that are not paused.
	Targets func(r *http.Request, body []byte) ([]T, error)
	// Standby is called for an authenticated request where the poller is not running, and should pass it on to the
	// leader, as by annotating an object that the leader watches. Without it, or if it fails, the answer is 503.
	Standby func(r *http.Request) error
	// MaxBytes limits the body. The default is 1 MiB.
	MaxBytes int64
	// Rate limits authenticated requests in a second, and allows ten seconds' worth at once. The default is 100.
	Rate float64
}

// Webhook returns a handler that turns an authenticated POST into PollNow. The request only says where to look, so
// one that is replayed or out of order costs a probe and misleads nobody.
//
// The handler answers 202 without waiting for the probes. It refuses with 400, 401, 405, 413 or 429, and with 503
// if the secret cannot be read, or the poller is not running and the request is not passed on.
func (p *Poller[K, T, V]) Webhook(config WebhookConfig[T]) (http.Handler, error) {
	switch {
	case config.Secret == nil:
		return nil, fmt.Errorf("watcher %q: WebhookConfig.Secret is required", p.config.Name)
	case config.MaxBytes < 0 || config.Rate < 0 || math.IsNaN(config.Rate):
		return nil, fmt.Errorf("watcher %q: WebhookConfig.MaxBytes and Rate must be numbers that are not negative", p.config.Name)
	}
	config.MaxBytes, config.Rate = cmp.Or(config.MaxBytes, 1<<20), min(cmp.Or(config.Rate, 100), 1e6)
	if config.HMAC {
		config.Header = cmp.Or(config.Header, "X-Hub-Signature-256")
	}
	config.Header = http.CanonicalHeaderKey(cmp.Or(config.Header, "Authorization"))
	limiter := rate.NewLimiter(rate.Limit(config.Rate), int(math.Ceil(10*config.Rate)))
	return &webhook[K, T, V]{poller: p, config: config, limiter: limiter, secretErrors: rate.Sometimes{Interval: time.Minute}}, nil
}

type webhook[K comparable, T, V any] struct {
	poller       *Poller[K, T, V]
	config       WebhookConfig[T]
	limiter      *rate.Limiter
	secretErrors rate.Sometimes
}

func (h *webhook[K, T, V]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, message := h.serve(w, r)
	switch status {
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(min(1/h.config.Rate, 3600)))))
	}
	http.Error(w, message, status) // It writes any status as plain text.
}

func (h *webhook[K, T, V]) serve(w http.ResponseWriter, r *http.Request) (status int, message string) {
	if r.Method != http.MethodPost {
		return http.StatusMethodNotAllowed, "use POST"
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(webhookReadTimeout)) // Not every server can.
	body, status, message := h.authenticate(w, r)
	running := h.poller.Running()
	if status == http.StatusOK {
		r.Body = io.NopCloser(bytes.NewReader(body)) // Targets and Standby may parse it as a form.
	}
	switch {
	case status != http.StatusOK:
		return status, message
	case !running && h.config.Standby == nil:
		return http.StatusServiceUnavailable, "this replica is not polling"
	// The limit comes after authentication, or a stranger could use it up.
	case !h.limiter.AllowN(h.poller.config.Clock.Now(), 1):
		return http.StatusTooManyRequests, fmt.Sprintf("the limit is %g requests a second", h.config.Rate)
	case !running:
		return h.passOn(r)
	case h.config.Targets == nil:
		return accepted(h.poller.pollAll())
	}
	targets, err := h.config.Targets(r, body)
	if err != nil {
		return http.StatusBadRequest, plaintext.Line(err.Error(), 200)
	}
	keys := make([]K, len(targets))
	for i, target := range targets {
		keys[i] = h.poller.config.Topic.Key(target)
	}
	return accepted(h.poller.pollKeys(keys...))
}

func (h *webhook[K, T, V]) passOn(r *http.Request) (status int, message string) {
	if err := h.config.Standby(r); err != nil {
		return http.StatusServiceUnavailable, "this replica could not tell the leader: " + plaintext.Line(err.Error(), 200)
	}
	return http.StatusAccepted, "passed on to the leader"
}

func accepted(targets int) (status int, message string) {
	return http.StatusAccepted, fmt.Sprintf("targets to poll: %d", targets)
}

// authenticate returns the body of a request that has the secret, with the status 200.
func (h *webhook[K, T, V]) authenticate(w http.ResponseWriter, r *http.Request) (body []byte, status int, message string) {
	proof := r.Header.Get(h.config.Header)
	if proof == "" {
		return nil, http.StatusUnauthorized, "the header " + h.config.Header + " is missing"
	}
	secret, err := h.config.Secret(r.Context())
	trimmed := bytes.TrimSpace(secret)
	if err != nil || len(trimmed) == 0 {
		h.logSecretError(cmp.Or(err, errors.New("it is empty")))
		return nil, http.StatusServiceUnavailable, "the receiver cannot read its secret"
	}
	if !h.config.HMAC && !hasToken(h.config.Header, proof, trimmed) {
		return nil, http.StatusUnauthorized, "the token is wrong"
	}

	tooLarge := r.ContentLength > h.config.MaxBytes
	if !tooLarge {
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, h.config.MaxBytes))
		_, tooLarge = errors.AsType[*http.MaxBytesError](err)
	}
	switch {
	case tooLarge:
		return nil, http.StatusRequestEntityTooLarge, fmt.Sprintf("the limit is %d bytes", h.config.MaxBytes)
	case err != nil:
		return nil, http.StatusBadRequest, "the body is cut short"
	// In a binary key, a byte that looks like space belongs to the key.
	case h.config.HMAC && !hasSignature(proof, trimmed, body) && !hasSignature(proof, secret, body):
		return nil, http.StatusUnauthorized, "the signature is wrong"
	}
	return body, http.StatusOK, ""
}

// logSecretError writes at most one line a minute, since anyone can cause it.
func (h *webhook[K, T, V]) logSecretError(err error) {
	h.secretErrors.Do(func() {
		h.poller.mu.Lock()
		defer h.poller.unlock()
		h.poller.log(func(log logr.Logger) { log.Error(err, "Cannot read the webhook's secret") })
	})
}
