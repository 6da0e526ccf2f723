// Package metricsauth lets only those who may get the non-resource URL /metrics scrape it.
//
// controller-runtime has such a filter, but it links the whole of k8s.io/apiserver, which every
// replica would then pay for in memory.
package metricsauth

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const (
	// An answer is remembered for this long, so a revoked right may last that much longer.
	allowedFor = 5 * time.Minute
	refusedFor = 5 * time.Second
	// knownFor is how long a token that was allowed is spared the limit, which strangers can use up.
	knownFor = 24 * time.Hour
	// reviewsPerSecond keeps strangers from using us to load the API server.
	reviewsPerSecond = 5
	remembered       = 256
	reviewTimeout    = 10 * time.Second
)

type filter struct {
	tokens  authenticationclient.TokenReviewInterface
	access  authorizationclient.SubjectAccessReviewInterface
	limiter *rate.Limiter
	// Apart, so that a stream of bad tokens cannot push a good one out. allowed holds the time of the answer.
	allowed, refused *cache.LRUExpireCache
}

// New is a metrics server's FilterProvider.
func New(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	authentication, err := authenticationclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	authorization, err := authorizationclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	f := &filter{
		tokens: authentication.TokenReviews(), access: authorization.SubjectAccessReviews(),
		limiter: rate.NewLimiter(reviewsPerSecond, 2*reviewsPerSecond),
		allowed: cache.NewLRUExpireCache(remembered), refused: cache.NewLRUExpireCache(remembered),
	}
	return func(log logr.Logger, next http.Handler) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			status, err := f.judge(r)
			if err != nil {
				log.Error(err, "Could not check a scraper's token")
			}
			if status != http.StatusOK {
				http.Error(w, http.StatusText(status), status)
				return
			}
			next.ServeHTTP(w, r)
		}), nil
	}, nil
}

func (f *filter) judge(r *http.Request) (status int, err error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		return http.StatusUnauthorized, nil
	}
	key := sha256.Sum256([]byte(token))
	allowedAt, known := f.allowed.Get(key)
	if known && time.Since(allowedAt.(time.Time)) < allowedFor {
		return http.StatusOK, nil
	}
	if status, found := f.refused.Get(key); found {
		return status.(int), nil
	}
	if !known && !f.limiter.Allow() {
		return http.StatusTooManyRequests, nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), reviewTimeout)
	defer cancel()
	switch status, err = f.review(ctx, token); {
	case err != nil:
		return http.StatusServiceUnavailable, err
	case status == http.StatusOK:
		f.allowed.Add(key, time.Now(), knownFor)
	default:
		f.allowed.Remove(key)
		f.refused.Add(key, status, refusedFor)
	}
	return status, nil
}

func (f *filter) review(ctx context.Context, token string) (int, error) {
	who, err := f.tokens.Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil || !who.Status.Authenticated {
		return http.StatusUnauthorized, err
	}
	user := who.Status.User
	question := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: "/metrics", Verb: "get"},
	}
	for key, values := range user.Extra {
		question.Extra[key] = authorizationv1.ExtraValue(values)
	}
	answer, err := f.access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
	if err != nil || !answer.Status.Allowed {
		return http.StatusForbidden, err
	}
	return http.StatusOK, nil
}
