package operator

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	crwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/hold/terminals"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/operator/pki"
	"github.com/holdfast-operator/holdfast/internal/webhook"
)

// secured is what only an installed operator has: certificates, and a webhook server that uses them.
type secured struct {
	keeper *pki.Keeper
	server *drainingServer
}

// drainingServer lets Run wait for the reviews in flight. A manager that loses its lease cancels the server
// and returns at once, and the API server allows every eviction whose review is cut off.
type drainingServer struct {
	crwebhook.Server
	running atomic.Pointer[chan struct{}]
}

func (s *drainingServer) Start(ctx context.Context) error {
	stopped := make(chan struct{})
	defer close(stopped)
	s.running.Store(&stopped)
	return s.Server.Start(ctx)
}

// wait returns once a server that is stopping has answered, or the API server would have given up.
func (s *drainingServer) wait() {
	if stopped := s.running.Load(); stopped != nil {
		select {
		case <-*stopped:
		case <-time.After(5 * time.Second):
		}
	}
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
	return &secured{keeper: keeper, server: &drainingServer{Server: crwebhook.NewServer(serving)}}, nil
}

func (s *secured) addTo(mgr manager.Manager) error {
	return errors.Join(
		mgr.Add(s.keeper),
		mgr.Add(s.server),
		mgr.AddReadyzCheck("certificates", s.keeper.Check),
		mgr.AddReadyzCheck("webhooks", s.server.StartedChecker()),
	)
}

func (s *secured) serveHolds(mgr manager.Manager, pods *podcache.Cache, watcher webhook.Watcher, tell terminals.Tell) error {
	eviction := webhook.NewEviction(mgr.GetClient(), pods, watcher, tell, events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Drain"), clock.RealClock{})
	visits := webhook.NewVisits(mgr.GetClient(), pods, events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Visit"), clock.RealClock{})
	webhook.Serve(s.server, "/eviction", eviction, s.keeper.AcceptsToken)
	deletion := webhook.NewDeletion(eviction, mgr.GetAPIReader(), events.NewRecorder(mgr.GetEventRecorder("holdfast"), "Delete"))
	webhook.Serve(s.server, "/deletion", deletion, s.keeper.AcceptsToken)
	webhook.Serve(s.server, "/visit", visits, s.keeper.AcceptsToken)
	return errors.Join(mgr.Add(eviction), mgr.Add(visits))
}
