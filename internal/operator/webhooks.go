package operator

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	crwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/operator/pki"
	"github.com/holdfast-operator/holdfast/internal/webhook"
)

// secured is what only an installed operator has: certificates, and a webhook server that uses them.
type secured struct {
	keeper *pki.Keeper
	server crwebhook.Server
}

// newSecured returns nil if the webhooks are off.
func newSecured(config *rest.Config, scheme *runtime.Scheme, options Options) (*secured, error) {
	if options.WebhookAddress == "0" {
		return nil, nil
	}
	host, portText, err := net.SplitHostPort(options.WebhookAddress)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || port == 0 {
		return nil, fmt.Errorf("--webhook-bind-address is %q: use HOST:PORT, :PORT or 0", options.WebhookAddress)
	}
	live, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	certificates := pki.Options{Namespace: options.Namespace, InjectCA: options.WebhookCertDir == "", Clock: clock.RealClock{}}
	certificates.WebhookHosts = []string{metricsService + "." + options.Namespace + ".svc"}
	if host != "" {
		certificates.WebhookHosts = append(certificates.WebhookHosts, host)
	}
	keeper := pki.New(live, certificates)

	serving := crwebhook.Options{Host: host, Port: int(port), CertDir: options.WebhookCertDir}
	if options.WebhookCertDir == "" {
		serving.TLSOpts = append(serving.TLSOpts, func(c *tls.Config) { c.GetCertificate = keeper.ServingCertificate })
	}
	return &secured{keeper: keeper, server: crwebhook.NewServer(serving)}, nil
}

func (s *secured) addTo(mgr manager.Manager) error {
	return errors.Join(
		mgr.Add(s.keeper),
		mgr.Add(s.server),
		mgr.AddReadyzCheck("certificates", s.keeper.Check),
		mgr.AddReadyzCheck("webhooks", s.server.StartedChecker()),
	)
}

func (s *secured) serveHolds(mgr manager.Manager, pods *podcache.Cache, refresh podcache.Observe) error {
	eviction := &webhook.Eviction{Client: mgr.GetClient(), Cache: pods, Refresh: refresh, Clock: clock.RealClock{}}
	visits := webhook.NewVisits(mgr.GetClient(), pods, events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Visit"), clock.RealClock{})
	webhook.Serve(s.server, "/eviction", eviction, s.keeper.AcceptsToken)
	webhook.Serve(s.server, "/visit", visits, s.keeper.AcceptsToken)
	return mgr.Add(visits)
}
