// Package operatorproc runs the real operator binary against a test control
// plane, with exactly the permissions in config/rbac.
package operatorproc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// The operator's identity in the cluster.
const (
	Namespace      = "holdfast-system"
	ServiceAccount = "holdfast"
)

// Options configure Start.
type Options struct {
	// Settings is the content of the settings file. Empty means the defaults.
	Settings string
	// LeaderElect turns leader election on.
	LeaderElect bool
	// Kubeconfig replaces the ServiceAccount's credentials, and skips Install.
	Kubeconfig string
	// Webhooks serves the webhooks, and makes Start call RouteWebhooks. Their
	// registration is removed on Stop or Kill if it still points at this process.
	Webhooks bool
	// KeepWebhooks leaves the registration in place, as a real outage does.
	KeepWebhooks bool
	// Args are further arguments of "holdfast run".
	Args []string
}

// Operator is a running operator. PID, Logs, Signal and Done come from Process.
type Operator struct {
	*process.Process

	// HealthURL and MetricsURL have no path.
	HealthURL, MetricsURL string
	// WebhookURL has no path either. It is empty without Options.Webhooks.
	WebhookURL string
	// SettingsFile is the argument of --config.
	SettingsFile string

	cp           *controlplane.ControlPlane
	address      *loopback.Address
	keepWebhooks bool
	finished     sync.Once
}

// Install creates the operator's namespace and applies config/crd and config/rbac. Start calls
// it if the ServiceAccount is missing, so a test's edits to RBAC survive a restart.
func Install(ctx context.Context, cp *controlplane.ControlPlane) error {
	root, err := binaries.Root(ctx)
	if err != nil {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}
	if _, err := cp.Clientset.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	for _, folder := range []string{"crd", "rbac"} {
		// The API server validates a server-side apply anyway. kubectl would first download its OpenAPI schema.
		if _, err := cp.Kubectl(ctx, "apply", "--server-side", "--validate=false", "-k", filepath.Join(root, "config", folder)); err != nil {
			return err
		}
	}
	_, err = cp.Kubectl(ctx, "wait", "--for=condition=Established", "crd", "--all")
	return err
}

// Start builds and runs the operator and blocks until /readyz passes. ctx
// bounds only the start; the caller must call Stop or Kill.
func Start(ctx context.Context, cp *controlplane.ControlPlane, opts Options) (*Operator, error) {
	binary, err := binaries.Build(ctx, "holdfast")
	if err != nil {
		return nil, err
	}
	if opts.Kubeconfig == "" {
		if opts.Kubeconfig, err = credentials(ctx, cp); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp(cp.Dir, "operator-")
	if err != nil {
		return nil, err
	}
	o := &Operator{SettingsFile: filepath.Join(dir, "config.yaml"), cp: cp, keepWebhooks: opts.KeepWebhooks}
	if o.address, err = loopback.Reserve(); err != nil {
		return nil, err
	}
	if err := o.launch(binary, opts); err != nil {
		o.address.Release()
		return nil, err
	}
	err = o.AwaitHTTP(ctx, http.DefaultClient, o.HealthURL+"/readyz")
	if err == nil && opts.Webhooks {
		err = o.RouteWebhooks(ctx)
	}
	if err != nil {
		o.Kill()
		return nil, err
	}
	return o, nil
}

func credentials(ctx context.Context, cp *controlplane.ControlPlane) (string, error) {
	kubeconfig, err := cp.ServiceAccountKubeconfig(ctx, Namespace, ServiceAccount)
	if !apierrors.IsNotFound(err) {
		return kubeconfig, err
	}
	if err := Install(ctx, cp); err != nil {
		return "", err
	}
	return cp.ServiceAccountKubeconfig(ctx, Namespace, ServiceAccount)
}

func (o *Operator) launch(binary string, opts Options) error {
	free, err := o.address.FreePorts(3)
	if err = errors.Join(err, o.WriteSettings(opts.Settings)); err != nil {
		return err
	}
	o.HealthURL, o.MetricsURL = "http://"+free[0], "http://"+free[1]
	args := []string{
		"run", "--config", o.SettingsFile, "--namespace", Namespace,
		"--health-probe-bind-address", free[0], "--metrics-bind-address", free[1],
	}
	if opts.LeaderElect {
		args = append(args, "--leader-elect")
	}
	if opts.Webhooks {
		o.WebhookURL = "https://" + free[2]
		args = append(args, "--webhook-bind-address="+free[2])
	}
	cmd := exec.Command(binary, append(args, opts.Args...)...)
	cmd.Env = append(append(binaries.Env(), os.Environ()...), "KUBECONFIG="+opts.Kubeconfig, fmt.Sprintf(`GORACE=atexit_sleep_ms=0 log_path="%s"`, o.raceLog()))
	o.Process, err = process.Start(cmd)
	return err
}

// WriteSettings replaces the settings file in one step.
func (o *Operator) WriteSettings(yaml string) error {
	next := o.SettingsFile + ".next"
	if err := os.WriteFile(next, []byte(yaml), 0o600); err != nil {
		return err
	}
	return os.Rename(next, o.SettingsFile)
}

// Stop sends SIGTERM, and fails unless the operator exits with status 0 within
// a minute and has reported no data race. It is gone either way.
func (o *Operator) Stop() error {
	exit := o.Terminate(time.Minute)
	races, cleanup := o.finish()
	return errors.Join(races, exit, cleanup)
}

// Kill ends the operator with SIGKILL. It does nothing after Stop or Kill. It
// panics if the operator reported a data race, so that no caller can miss one.
func (o *Operator) Kill() {
	o.Process.Kill()
	races, cleanup := o.finish()
	if cleanup != nil {
		fmt.Fprintln(os.Stderr, "operatorproc:", cleanup)
	}
	if races != nil {
		panic(races)
	}
}

// finish cleans up after the process. Only its first call does anything.
func (o *Operator) finish() (races, cleanup error) {
	o.finished.Do(func() {
		defer o.address.Release()
		races = o.races()
		if o.WebhookURL != "" && !o.keepWebhooks {
			cleanup = o.unrouteWebhooks()
		}
	})
	return races, cleanup
}

// races returns the race detector's reports. They go to a file of their own,
// because a long log loses its beginning.
func (o *Operator) races() error {
	report, err := os.ReadFile(fmt.Sprintf("%s.%d", o.raceLog(), o.PID()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("the operator reported a data race:\n%s", report)
}

func (o *Operator) raceLog() string { return filepath.Join(filepath.Dir(o.SettingsFile), "race") }
