package operator

import (
	"crypto/tls"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/holdfast-operator/holdfast/internal/operator/metricsauth"
	"github.com/holdfast-operator/holdfast/internal/operator/pki"
)

const metricsService = "holdfast-metrics"

// metricsOptions serves with a certificate of keeper's, or if that is nil with a self-signed one.
func metricsOptions(options Options, keeper *pki.Keeper) metricsserver.Options {
	// A compressor takes most of a megabyte, which is ten times what it would be compressing.
	uncompressed := func(o *promhttp.HandlerOpts) { o.DisableCompression = true }
	serving := metricsserver.Options{BindAddress: options.MetricsAddress, HandlerOpts: []func(*promhttp.HandlerOpts){uncompressed}}
	if !options.SecureMetrics {
		return serving
	}
	serving.SecureServing, serving.FilterProvider = true, metricsauth.New
	if keeper != nil {
		serving.TLSOpts = append(serving.TLSOpts, func(c *tls.Config) { c.GetCertificate = keeper.ServingCertificate })
	}
	return serving
}
