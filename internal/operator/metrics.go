package operator

import (
	"crypto/tls"

	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/holdfast-operator/holdfast/internal/metricsauth"
	"github.com/holdfast-operator/holdfast/internal/pki"
)

const metricsService = "holdfast-metrics"

// metricsOptions serves with a certificate of keeper's, or if that is nil with a self-signed one.
func metricsOptions(options Options, keeper *pki.Keeper) metricsserver.Options {
	serving := metricsserver.Options{BindAddress: options.MetricsAddress}
	if !options.SecureMetrics {
		return serving
	}
	serving.SecureServing, serving.FilterProvider = true, metricsauth.New
	if keeper != nil {
		serving.TLSOpts = append(serving.TLSOpts, func(c *tls.Config) { c.GetCertificate = keeper.ServingCertificate })
	}
	return serving
}
