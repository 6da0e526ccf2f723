package webhook

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	evictions = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_webhook_evictions_total",
		Help: "Evictions that the webhook allowed, refused, or allowed because of an error.",
	}, []string{"result"})
	visits = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "holdfast_webhook_visits_total",
		Help: "Execs and attaches to opted-in pods that were recorded or dropped.",
	}, []string{"result"})
)
