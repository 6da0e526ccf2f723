// Package controlplane runs a real etcd, kube-apiserver and
// kube-controller-manager on loopback, without root. Any number can run at
// once, and none outlives the process that started it.
//
// Unlike envtest it has a controller manager, so disruption budgets, workloads
// and garbage collection behave as they do in a cluster. Package simnode adds
// a node.
package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-operator/holdfast/test/rig/assets"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// Options configure Start. The zero value starts all three components.
type Options struct {
	// NoControllerManager leaves kube-controller-manager out.
	NoControllerManager bool
	// APIServerFlags follow the built-in flags, and so can override them.
	APIServerFlags []string
	// Progress is told about downloads on first use. The default is stderr.
	Progress io.Writer
}

// ControlPlane is a running control plane, safe for concurrent use.
type ControlPlane struct {
	// Config, Clientset and the file Kubeconfig act as a cluster admin. The
	// first two have no client-side rate limit.
	Config     *rest.Config
	Clientset  kubernetes.Interface
	Kubeconfig string
	// Dir is a private folder that Stop removes.
	Dir string
	// Assets is the folder that holds kubectl and the servers.
	Assets string

	opts                        Options
	address                     *loopback.Address
	ca                          *authority
	etcdAddr, peerAddr, apiAddr string

	mu                                 sync.Mutex
	etcd, apiServer, controllerManager *process.Process
}

// Start blocks until the API server is ready and controllers are at work. ctx
// bounds only the start; the caller must call Stop.
func Start(ctx context.Context, opts Options) (*ControlPlane, error) {
	if opts.Progress == nil {
		opts.Progress = os.Stderr
	}
	cp := &ControlPlane{opts: opts}
	steps := []func(context.Context) error{cp.prepare, cp.writeCredentials, cp.startEtcd, cp.StartAPIServer}
	if !opts.NoControllerManager {
		steps = append(steps, cp.startControllerManager)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			_ = cp.Stop() // the first error is the one that explains
			return nil, fmt.Errorf("start the control plane: %w", err)
		}
	}
	return cp, nil
}

func (cp *ControlPlane) prepare(ctx context.Context) (err error) {
	if cp.Assets, err = assets.Ensure(ctx, cp.opts.Progress); err != nil {
		return err
	}
	if cp.Dir, err = os.MkdirTemp("", "holdfast-cluster-"); err != nil {
		return err
	}
	if cp.address, err = loopback.Reserve(); err != nil {
		return err
	}
	free, err := cp.address.FreePorts(3)
	if err != nil {
		return err
	}
	cp.etcdAddr, cp.peerAddr, cp.apiAddr = free[0], free[1], free[2]
	return nil
}

func (cp *ControlPlane) writeCredentials(context.Context) (err error) {
	if cp.ca, err = newAuthority(); err != nil {
		return err
	}
	serving, err := cp.ServingCertificate(cp.address.IP)
	if err != nil {
		return err
	}
	_, tokenKey, err := newKey()
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		"ca.crt": cp.ca.certPEM, "serving.crt": serving.Cert, "serving.key": serving.Key, "tokens.key": tokenKey,
	} {
		if err := os.WriteFile(cp.path(name), data, 0o600); err != nil {
			return err
		}
	}

	if cp.Kubeconfig, err = cp.UserKubeconfig("admin", "system:masters"); err != nil {
		return err
	}
	if cp.Config, err = clientcmd.BuildConfigFromFlags("", cp.Kubeconfig); err != nil {
		return err
	}
	cp.Config.QPS = -1
	cp.Clientset, err = kubernetes.NewForConfig(cp.Config)
	return err
}

// Stop ends every component and removes Dir. It may be called twice.
func (cp *ControlPlane) Stop() error {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	for _, p := range []*process.Process{cp.controllerManager, cp.apiServer, cp.etcd} {
		if p != nil {
			p.Kill()
		}
	}
	if cp.address != nil {
		cp.address.Release()
	}
	return os.RemoveAll(cp.Dir)
}

// Logs returns the last lines that each component logged.
func (cp *ControlPlane) Logs() string {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	logs := fmt.Sprintf("--- etcd\n%s\n--- kube-apiserver\n%s\n", cp.etcd.Tail(), cp.apiServer.Tail())
	if cp.controllerManager != nil {
		logs += fmt.Sprintf("--- kube-controller-manager\n%s\n", cp.controllerManager.Tail())
	}
	return logs
}

// KubectlCommand prepares kubectl to run as the admin.
func (cp *ControlPlane) KubectlCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(cp.Assets, "kubectl"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+cp.Kubeconfig, "KUBECACHEDIR="+cp.path("kubectl-cache"), "KUBERC=off", "GOGC=400")
	return cmd
}

// Kubectl runs kubectl as the admin and returns its stdout. An error quotes
// its stderr.
func (cp *ControlPlane) Kubectl(ctx context.Context, args ...string) (string, error) {
	return output(cp.KubectlCommand(ctx, args...))
}

// flowStyle matches YAML that starts as JSON does, but with no quotes around its first key.
var flowStyle = regexp.MustCompile(`^\s*\{\s*\w`)

// Apply passes YAML or JSON to kubectl apply.
func (cp *ControlPlane) Apply(ctx context.Context, manifest string) error {
	cmd := cp.KubectlCommand(ctx, "apply", "-f", "-")
	if flowStyle.MatchString(manifest) {
		manifest = "# An older kubectl reads whatever starts with a brace as JSON.\n" + manifest
	}
	cmd.Stdin = strings.NewReader(manifest)
	_, err := output(cmd)
	return err
}

func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p, err := process.Start(cmd)
	if err != nil {
		return "", err
	}
	if err := p.Wait(); err != nil {
		return stdout.String(), fmt.Errorf("kubectl %s: %w: %s", strings.Join(cmd.Args[1:], " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), nil
}

func (cp *ControlPlane) path(name string) string { return filepath.Join(cp.Dir, name) }
