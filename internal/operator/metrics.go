package operator

import (
	"crypto/tls"
	"net/http"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const (
	metricsService = "holdfast-metrics"
	// reviewsPerSecond limits the checks of scrapers' tokens. Without it, anyone who can reach the port
	// could use up the operator's share of the API server by sending made-up tokens.
	reviewsPerSecond = 5
)

// metricsOptions serves with a certificate of secured's, or if that is nil with a self-signed one.
func metricsOptions(options Options, secured *secured) metricsserver.Options {
	serving := metricsserver.Options{BindAddress: options.MetricsAddress}
	if !options.SecureMetrics {
		return serving
	}
	serving.SecureServing, serving.FilterProvider = true, authenticateScrapers
	if secured != nil {
		serving.TLSOpts = append(serving.TLSOpts, func(c *tls.Config) { c.GetCertificate = secured.keeper.ServingCertificate })
	}
	return serving
}

// authenticateScrapers admits only a token that may get the requested path as a non-resource URL.
func authenticateScrapers(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = reviewsPerSecond, 2*reviewsPerSecond
	return filters.WithAuthenticationAndAuthorization(config, httpClient)
}
