package watchers

import (
	"context"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These are the test values in GitHub's guide to validating webhook deliveries.
const (
	hookSecret    = "It's a Secret to Everybody"
	hookBody      = "Hello, World!"
	hookSignature = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	hookBase64    = "dXEH6g6yUJ/CESIczphLijdXC211hsIsRvQ3nIsEPhc="
	bearer        = "Bearer " + hookSecret
)

func (r *rig) webhook(config WebhookConfig[thing]) http.Handler {
	if config.Secret == nil {
		config.Secret = func(context.Context) ([]byte, error) { return []byte(hookSecret + "\n"), nil }
	}
	handler, err := r.Webhook(config)
	require.NoError(r.t, err)
	return handler
}

func post(handler http.Handler, header, value string, body io.Reader) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodPost, "/", body), httptest.NewRecorder()
	request.Header.Set(header, value)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	handler.ServeHTTP(response, request)
	return response
}

func TestAWebhookPollsOnlyForWhoeverHasTheSecret(t *testing.T) {
	mac := hmac.New(sha512.New, []byte(hookSecret))
	mac.Write([]byte(hookBody))
	const hub, other = "X-Hub-Signature-256", "x-other"
	for name, c := range map[string]struct {
		config        WebhookConfig[thing]
		header, value string
		admitted      bool
	}{
		"bearer":                {header: "Authorization", value: bearer, admitted: true},
		"bearer in lower case":  {header: "Authorization", value: "bearer  " + hookSecret, admitted: true},
		"token in a header":     {WebhookConfig[thing]{Header: other}, other, hookSecret, true},
		"prefixed hex":          {WebhookConfig[thing]{HMAC: true}, hub, "sha256=" + hookSignature, true},
		"bare hex":              {WebhookConfig[thing]{HMAC: true, Header: other}, other, strings.ToUpper(hookSignature), true},
		"base64":                {WebhookConfig[thing]{HMAC: true}, hub, hookBase64, true},
		"SHA-512":               {WebhookConfig[thing]{HMAC: true}, hub, hex.EncodeToString(mac.Sum(nil)), true},
		"one of two signatures": {WebhookConfig[thing]{HMAC: true}, hub, "v1=00ff, v1=" + hookSignature, true},

		"no header":            {header: other, value: bearer},
		"no token":             {header: "Authorization", value: "Bearer "},
		"part of the token":    {header: "Authorization", value: bearer[:len(bearer)-1]},
		"another scheme":       {header: "Authorization", value: "Basic " + hookSecret},
		"a token for an HMAC":  {WebhookConfig[thing]{HMAC: true}, hub, hookSecret, false},
		"an empty signature":   {WebhookConfig[thing]{HMAC: true}, hub, "sha256=", false},
		"part of a signature":  {WebhookConfig[thing]{HMAC: true}, hub, hookSignature[:32], false},
		"a signature and more": {WebhookConfig[thing]{HMAC: true}, hub, hookSignature + "zz", false},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, Tuning{}, func(t *testing.T, r *rig) {
				r.lists("a")
				r.start()
				response := post(r.webhook(c.config), c.header, c.value, strings.NewReader(hookBody))
				assert.Equal(t, map[bool]int{true: http.StatusAccepted, false: http.StatusUnauthorized}[c.admitted], response.Code)
				assert.Equal(t, c.admitted, len(r.probed("a")) == 2)
				if c.config.HMAC {
					assert.Equal(t, http.StatusUnauthorized, post(r.webhook(c.config), c.header, c.value, strings.NewReader(hookBody+" ")).Code)
				}
			})
		})
	}
}

func TestAWebhookPollsTheKnownTargetsThatItNames(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.inGroups()
		r.config.Interval = func(target thing, _ Observation[int]) time.Duration {
			return map[thing]time.Duration{"paused": Paused}[target]
		}
		r.lists("a/1", "b/2", "c/3", "paused")
		handler := r.webhook(WebhookConfig[thing]{Targets: func(request *http.Request, _ []byte) (named []thing, _ error) {
			if request.PostFormValue("names") == "" {
				return nil, errors.New("no \x1b[31mnames")
			}
			for name := range strings.SplitSeq(request.PostFormValue("names"), ",") {
				named = append(named, thing(name))
			}
			return named, nil
		}})
		assert.Equal(t, http.StatusServiceUnavailable, post(handler, "Authorization", bearer, strings.NewReader("names=a")).Code)
		r.start()
		r.called()

		assert.Equal(t, "targets to poll: 2\n", post(handler, "Authorization", bearer, strings.NewReader("names=a,c,stranger")).Body.String())
		assert.Equal(t, [][]thing{{"a/1", "c/3"}}, r.called())
		refused := post(handler, "Authorization", bearer, nil)
		assert.Equal(t, http.StatusBadRequest, refused.Code)
		assert.NotContains(t, refused.Body.String(), "\x1b")

		post(r.webhook(WebhookConfig[thing]{}), "Authorization", bearer, nil)
		assert.Equal(t, [][]thing{{"a/1", "b/2", "c/3"}}, r.called())
	})
}

func TestAWebhookKeepsToItsLimits(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.start()
		handler := r.webhook(WebhookConfig[thing]{MaxBytes: 5, Rate: 0.2})
		for _, body := range []io.Reader{strings.NewReader("123456"), io.MultiReader(strings.NewReader("123456"))} {
			assert.Equal(t, http.StatusRequestEntityTooLarge, post(handler, "Authorization", bearer, body).Code)
		}
		for range 100 {
			post(handler, "Authorization", "Bearer wrong", nil)
		}
		for range 2 {
			assert.Equal(t, http.StatusAccepted, post(handler, "Authorization", bearer, strings.NewReader("12345")).Code)
		}
		refused := post(handler, "Authorization", bearer, nil)
		assert.Equal(t, http.StatusTooManyRequests, refused.Code)
		assert.Equal(t, "5", refused.Header().Get("Retry-After"))
		r.pass(5 * time.Second)
		assert.Equal(t, http.StatusAccepted, post(handler, "Authorization", bearer, nil).Code)
		assert.HTTPStatusCode(t, handler.ServeHTTP, http.MethodGet, "/", nil, http.StatusMethodNotAllowed)
	})
}

func TestABinaryKeyMayBeginWithSpace(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.start()
		key := []byte("\t\xfe\x01")
		handler := r.webhook(WebhookConfig[thing]{HMAC: true, Secret: func(context.Context) ([]byte, error) { return key, nil }})
		assert.Equal(t, http.StatusAccepted, post(handler, "X-Hub-Signature-256", hex.EncodeToString(hmac.New(sha512.New, key).Sum(nil)), nil).Code)
	})
}

func TestAWebhookWithoutASecretAdmitsNobody(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		_, err := r.Webhook(WebhookConfig[thing]{})
		require.ErrorContains(t, err, "Secret is required")
		r.start()
		secret, failure := " \n", error(nil)
		handler := r.webhook(WebhookConfig[thing]{Secret: func(context.Context) ([]byte, error) { return []byte(secret), failure }})
		assert.Equal(t, http.StatusServiceUnavailable, post(handler, "Authorization", "Bearer ", nil).Code)
		secret, failure = "rotated", errDown
		assert.Equal(t, http.StatusServiceUnavailable, post(handler, "Authorization", "Bearer rotated", nil).Code)
		assert.Len(t, r.logs(), 1)
		failure = nil
		assert.Equal(t, http.StatusAccepted, post(handler, "Authorization", "Bearer rotated", nil).Code)
	})
}

func TestAStandbyPassesOnWhatIsAuthenticated(t *testing.T) {
	withRig(t, Tuning{}, func(t *testing.T, r *rig) {
		r.lists("a")
		passed, failure := 0, error(nil)
		handler := r.webhook(WebhookConfig[thing]{Standby: func(*http.Request) error {
			passed++
			return failure
		}})
		assert.Equal(t, http.StatusUnauthorized, post(handler, "Authorization", "Bearer other", nil).Code)
		assert.Equal(t, http.StatusAccepted, post(handler, "Authorization", bearer, nil).Code)
		assert.Equal(t, 1, passed)
		failure = errDown
		assert.Equal(t, http.StatusServiceUnavailable, post(handler, "Authorization", bearer, nil).Code)

		r.start()
		assert.Equal(t, http.StatusAccepted, post(handler, "Authorization", bearer, nil).Code)
		assert.Equal(t, 2, passed)
		assert.Len(t, r.probed("a"), 2)
	})
}
