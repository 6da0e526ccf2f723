package providerpool

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

var requests = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "holdfast_provider_requests_total", Help: "Calls to a provider, by their outcome.",
}, []string{"provider", "call", "code"})

// Conn makes calls about this cluster's instances to one provider.
type Conn struct {
	name, cluster string
	limiter       *rate.Limiter
	session       *session
	timeout       time.Duration
}

// Create launches a Machine's instance, or returns the one that it has.
func (c *Conn) Create(ctx context.Context, request providerapi.CreateRequest) (providerapi.Instance, error) {
	return call(ctx, c, "create", c.timeout, func(ctx context.Context) (providerapi.Instance, error) {
		return c.session.client.Create(ctx, c.cluster, request)
	})
}

// Get returns a Machine's instance.
func (c *Conn) Get(ctx context.Context, machine types.UID) (providerapi.Instance, error) {
	return call(ctx, c, "get", c.timeout, func(ctx context.Context) (providerapi.Instance, error) {
		return c.session.client.Get(ctx, c.cluster, string(machine))
	})
}

// Delete begins to terminate a Machine's instance.
func (c *Conn) Delete(ctx context.Context, machine types.UID) (providerapi.Instance, error) {
	return call(ctx, c, "delete", c.timeout, func(ctx context.Context) (providerapi.Instance, error) {
		return c.session.client.Delete(ctx, c.cluster, string(machine))
	})
}

// List returns every instance of this cluster, or an error. Its deadline is the caller's.
func (c *Conn) List(ctx context.Context) ([]providerapi.Instance, error) {
	return call(ctx, c, "list", time.Hour, func(ctx context.Context) ([]providerapi.Instance, error) {
		return providerapi.ListAll(ctx, c.session.client, c.cluster)
	})
}

func call[T any](ctx context.Context, c *Conn, name string, timeout time.Duration, do func(context.Context) (T, error)) (T, error) {
	if err := c.limiter.Wait(ctx); err != nil {
		var none T
		return none, &providerapi.Error{Code: providerapi.CodeThrottled, Message: "machines.providerRate leaves no time for the call"}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := do(ctx)
	code := providerapi.CodeOf(err)
	requests.WithLabelValues(c.name, name, cmp.Or(string(code), "OK")).Inc()
	if code == providerapi.CodeUnauthorized {
		c.session.refused.Store(true)
	}
	return result, err
}

// Failure describes a failed call, or a failure to connect, for a condition.
func Failure(err error) status.State {
	if typed, ok := errors.AsType[*providerapi.Error](err); ok {
		return status.State{Reason: machine.ReasonProviderPrefix + string(typed.Code), Message: typed.Message}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return status.State{Reason: machine.ReasonProviderUnreachable, Message: err.Error()}
	}
	return status.State{Reason: machine.ReasonProviderUnusable, Message: err.Error()}
}

// RetryAfter is how long the provider has asked us to wait, within reason, or zero.
func RetryAfter(err error) time.Duration {
	if typed, ok := errors.AsType[*providerapi.Error](err); ok {
		return min(typed.RetryAfter, 5*time.Minute)
	}
	return 0
}
