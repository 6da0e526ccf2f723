package operator

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	crwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/internal/notice"
	"github.com/holdfast-operator/holdfast/internal/pki"
	"github.com/holdfast-operator/holdfast/internal/scope"
	"github.com/holdfast-operator/holdfast/internal/webhook"
)

// secured is what only an installed operator has: certificates, and a webhook server that uses them.
type secured struct {
	keeper *pki.Keeper
	server crwebhook.Server
}

// addSecured returns nil if the webhooks are off.
func addSecured(mgr manager.Manager, options Options) (*secured, error) {
	if options.WebhookAddress == "0" {
		return nil, nil
	}
	host, portText, err := net.SplitHostPort(options.WebhookAddress)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil || port == 0 {
		return nil, fmt.Errorf("--webhook-bind-address is %q: use HOST:PORT, :PORT or 0", options.WebhookAddress)
	}
	live, err := client.NewWithWatch(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	certificates := pki.Options{Namespace: options.Namespace, InjectCA: options.WebhookCertDir == ""}
	if host != "" {
		certificates.WebhookHosts = []string{host}
	}
	keeper := pki.New(live, certificates)

	serving := crwebhook.Options{Host: host, Port: int(port), CertDir: options.WebhookCertDir}
	if options.WebhookCertDir == "" {
		serving.TLSOpts = append(serving.TLSOpts, func(c *tls.Config) { c.GetCertificate = keeper.ServingCertificate })
	}
	server := crwebhook.NewServer(serving)
	return &secured{keeper: keeper, server: server}, errors.Join(
		mgr.Add(keeper),
		mgr.Add(server),
		mgr.AddReadyzCheck("certificates", keeper.Check),
		mgr.AddReadyzCheck("webhooks", server.StartedChecker()),
	)
}

func (s *secured) serveHolds(mgr manager.Manager, pods *scope.Scope, prober webhook.Prober) error {
	eviction := &webhook.Eviction{Client: mgr.GetClient(), Scope: pods, Prober: prober, Clock: clock.RealClock{}}
	visits := webhook.NewVisits(mgr.GetClient(), pods, notice.NewBoard(mgr.GetEventRecorder("holdfast"), "Visit"), clock.RealClock{})
	// A recovered panic would be a refusal with status 500. A dropped connection fails open instead.
	s.server.Register("/eviction", &admission.Webhook{Handler: eviction, RecoverPanic: new(false)})
	s.server.Register("/visit", &admission.Webhook{Handler: visits, RecoverPanic: new(false)})
	return mgr.Add(visits)
}
