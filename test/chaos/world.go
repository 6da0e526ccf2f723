package main

import (
	"context"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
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
	logins    *logins
	// These proxy the operator's outgoing calls. The trackers' links are keyed by port, and are used only during a fault.
	trackerLinks                                 map[int]*link
	providerLinks, destinationLinks, signalLinks linkSet
}

func newWorld(o options, r *record) (*world, error) {
	w := &world{options: o, record: r, nodeDir: os.Getenv("CLUSTER_DIR")}
	w.operators, w.logins = &operators{world: w}, &logins{world: w, byPod: map[types.UID]*login{}}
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
	if err := errors.Join(rest.LoadTLSFiles(w.config), v1alpha1.AddToScheme(scheme.Scheme)); err != nil {
		return nil, err
	}
	for _, folder := range []string{"log", "flags", "agents/proc"} {
		if err := os.MkdirAll(w.path(folder), 0o700); err != nil {
			return nil, err
		}
	}
	if w.api, err = client.New(w.config, client.Options{}); err != nil {
		return nil, err
	}
	w.clientset, err = kubernetes.NewForConfig(w.config)
	return w, err
}

// install applies the shipped manifests except the Deployment, since w.operators runs the replicas as processes.
func (w *world) install(ctx context.Context) error {
	if _, err := command(ctx, "", "kubectl", "create", "namespace", operatorNamespace); err != nil {
		return err
	}
	err := each([]string{"-k=config/crd", "-k=config/rbac", "-k=config/admission", "-f=test/chaos/tunnels.yaml", "-f=test/chaos/networks.yaml"},
		func(source string) error {
			_, err := command(ctx, "", "kubectl", "apply", "--server-side", source)
			return err
		})
	if err != nil {
		return err
	}
	if err := w.operators.start(ctx); err != nil {
		return err
	}
	return w.installNodeTracker(ctx)
}

// saveObjects is for a run that has failed. It cannot wait for run.sh, since a restarted API server ends with this program.
func (w *world) saveObjects() {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	objects, err := command(ctx, "", "kubectl", "get", "nodes,pods,pdb,deployments,machines,events", "--all-namespaces", "--output=yaml")
	if err := errors.Join(err, os.WriteFile(w.path("log", "objects.yaml"), []byte(objects), 0o600)); err != nil {
		logf("could not save the objects: %v", err)
	}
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
