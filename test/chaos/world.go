package main

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

const (
	namespace         = "default"
	operatorNamespace = "holdfast-system"
)

// world is the node and all that runs on it. Its processes end with the node.
type world struct {
	options
	*record
	nodeDir   string
	config    *rest.Config
	api       client.Client
	clientset kubernetes.Interface
	operators *operators
	// The operator's ways out. Trackers are reached through theirs only during a fault.
	trackers, provider, destination *link
}

func newWorld(o options, r *record) (*world, error) {
	w := &world{options: o, record: r, nodeDir: os.Getenv("CLUSTER_DIR")}
	// This program kills processes by a recorded PID and edits the firewall, so it must be sure where it is.
	first, err := os.ReadFile("/proc/1/cmdline")
	if err != nil || o.dir == "" || !strings.HasSuffix(string(first), "/node.sh\x00"+w.nodeDir+"\x00") {
		return nil, errors.New("this runs only inside a node of its own: use make chaos")
	}
	log.SetLogger(logr.Discard())
	if w.config, err = clientcmd.BuildConfigFromFlags("", filepath.Join(w.nodeDir, "kubeconfig")); err != nil {
		return nil, err
	}
	w.config.QPS, w.config.Timeout = -1, 20*time.Second
	if err := errors.Join(rest.LoadTLSFiles(w.config), v1alpha1.AddToScheme(scheme.Scheme), os.MkdirAll(w.path("log"), 0o700)); err != nil {
		return nil, err
	}
	if w.api, err = client.New(w.config, client.Options{}); err != nil {
		return nil, err
	}
	w.clientset, err = kubernetes.NewForConfig(w.config)
	return w, err
}

// install applies the shipped manifests, but for the Deployment, whose part operators plays.
func (w *world) install(ctx context.Context) error {
	if _, err := command(ctx, "", "kubectl", "create", "namespace", operatorNamespace); err != nil {
		return err
	}
	err := each([]string{"-k=config/crd", "-k=config/rbac", "-k=config/admission", "-f=config/samples/heartbeat/tunnel-crd.yaml", "-f=test/chaos/networks.yaml"},
		func(source string) error {
			_, err := command(ctx, "", "kubectl", "apply", "--server-side", source)
			return err
		})
	if err != nil {
		return err
	}
	w.operators = &operators{world: w}
	return w.operators.start(ctx)
}

func (w *world) path(parts ...string) string { return filepath.Join(w.dir, filepath.Join(parts...)) }

// random gives each user a stream of its own, so that its choices depend on the seed and not on timing.
func (w *world) random(user string) *rand.Rand {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(user))
	return rand.New(rand.NewPCG(w.seed, hash.Sum64()))
}

// pace slows a soak down.
func (w *world) pace(d time.Duration) time.Duration {
	if w.soak {
		return 4 * d
	}
	return d
}

// apply retries, since a kind may be too new to be served.
func (w *world) apply(ctx context.Context, manifest string) error {
	return await(ctx, "a manifest to apply", func(ctx context.Context) error {
		_, err := command(ctx, manifest, "kubectl", "apply", "--server-side", "-f", "-")
		return err
	})
}

func (w *world) patch(ctx context.Context, obj client.Object, format string, args ...any) error {
	return w.api.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
}

func key(name string) client.ObjectKey { return client.ObjectKey{Namespace: namespace, Name: name} }

func object(apiVersion, kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": namespace, "name": name},
	}}
}

func command(ctx context.Context, input, name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, stderr.String())
	}
	return string(out), nil
}
