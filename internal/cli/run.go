package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/operator"
	"github.com/holdfast-operator/holdfast/internal/version"
)

const namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

func newRun() *cobra.Command {
	options := operator.Options{Namespace: apiclient.DefaultOperatorNamespace, PodName: os.Getenv("POD_NAME")}
	// KUBECONFIG points away from any pod that we happen to run in, such as a dev box.
	namespace, err := os.ReadFile(namespaceFile)
	inCluster := err == nil && os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == ""
	if inCluster {
		options.Namespace = strings.TrimSpace(string(namespace))
	}
	kubeconfig := clientcmd.NewDefaultClientConfigLoadingRules()
	var overrides clientcmd.ConfigOverrides
	logging := zap.Options{StacktraceLevel: zapcore.PanicLevel}

	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the operator",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := zap.New(zap.UseFlagOptions(&logging))
			log.SetLogger(logger)
			klog.SetLogger(logger)
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(kubeconfig, &overrides).ClientConfig()
			if err != nil {
				return fmt.Errorf("no cluster to run against: set KUBECONFIG or pass --kubeconfig: %w", err)
			}
			// Near its container's limit, the operator must collect garbage sooner rather than be killed.
			limit, err := memlimit.Set()
			if err != nil {
				logger.Info("Could not derive GOMEMLIMIT from the container's limit", "cause", err.Error())
			}
			logger.Info("Starting", "version", version.String(), "GOMEMLIMIT", limit)
			return operator.Run(cmd.Context(), config, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.SettingsFile, "config", "", "settings file, reloaded when it changes")
	flags.StringVar(&kubeconfig.ExplicitPath, "kubeconfig", "", "kubeconfig file, for running outside the cluster")
	flags.StringVar(&overrides.CurrentContext, "context", "", "kubeconfig context to use")
	flags.StringVar(&options.Namespace, "namespace", options.Namespace, "namespace that the operator is installed in")
	flags.BoolVar(&options.LeaderElection, "leader-elect", inCluster, "act only while holding the lease; on by default inside a cluster")
	flags.StringVar(&options.MetricsAddress, "metrics-bind-address", "0", "address of /metrics, or 0 for none")
	flags.StringVar(&options.HealthAddress, "health-probe-bind-address", "0", "address of /healthz and /readyz, or 0 for none")
	flags.StringVar(&options.PprofAddress, "pprof-bind-address", "0", "address of /debug/pprof, which has no authentication, or 0 for none")
	flags.StringVar(&options.WebhookAddress, "webhook-bind-address", "0", "address of the admission webhooks, or 0 for none")
	flags.StringVar(&options.WakeAddress, "wake-bind-address", "0", "address at which a POST to /signals/NAME polls that Signal, or 0 for none")
	flags.StringVar(&options.WebhookCertDir, "webhook-cert-dir", "", "folder with the webhooks' tls.crt and tls.key, if the operator is not to issue them")
	flags.BoolVar(&options.SecureMetrics, "metrics-secure", false, "serve /metrics over TLS, and only to a token that may get it")
	flags.StringSliceVar(&options.WatchNamespaces, "watch-namespaces", nil, "hold and roll only in these namespaces, and run no other feature")
	zapFlags := flag.NewFlagSet("zap", flag.ContinueOnError)
	logging.BindFlags(zapFlags)
	flags.AddGoFlagSet(zapFlags)
	return cmd
}
