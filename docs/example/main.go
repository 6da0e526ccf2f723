// Example is a whole operator on holdfast's library. For each Database object it creates a database in a cloud
// whose API has a quota, and keeps the object's status up to date. docs/guides/library.md walks through it.
package main

import (
	"flag"
	"net/http"
	"os"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/holdfast-operator/holdfast/docs/example/internal/api"
	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
)

var (
	cloudURL   = flag.String("cloud", "http://127.0.0.1:9000", "URL of the database service.")
	tuningFile = flag.String("tuning", "", "File that tunes the watcher.")
	listen     = flag.String("listen", "127.0.0.1:9001", "Address of /webhook and /debug/watchers. The latter has no authentication.")
	health     = flag.String("health", "0", "Address of /healthz, or 0 for none.")
	secretFile = flag.String("webhook-secret", "", "File with the key that signs webhooks. Without one, all are refused.")
)

func main() {
	var logging zap.Options
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))
	if err := run(); err != nil {
		ctrl.Log.Error(err, "The operator failed")
		os.Exit(1)
	}
}

func run() error {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme: api.Scheme(), HealthProbeBindAddress: *health, Metrics: metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	databases, err := setUp(mgr, &cloud.Client{URL: *cloudURL, HTTP: http.DefaultClient}, *tuningFile)
	if err != nil {
		return err
	}
	if err := serve(mgr, databases, *listen, *secretFile); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
