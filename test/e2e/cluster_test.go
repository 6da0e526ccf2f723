//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	repoRoot     = "../.."
	defaultImage = "holdfast:dev"

	pollInterval = 200 * time.Millisecond
)

// patience bounds every wait. It is generous because passing tests never use it up.
var patience = 2 * time.Minute

// cluster is a cluster that the user named, with the images to run on it.
type cluster struct {
	client.WithWatch
	clientset            kubernetes.Interface
	kubeconfig, context  string
	image, workloadImage string
	// releaseImage is that of the release to upgrade from. It is empty if the cluster has none.
	releaseImage string
	// jupyterDir is a conda environment on the node. If it is empty, the nodes pull the sample's image.
	jupyterDir string
}

// connect never falls back to KUBECONFIG or a current context: the tests cordon nodes.
func connect() (*cluster, error) {
	c := &cluster{
		kubeconfig:    os.Getenv("E2E_KUBECONFIG"),
		context:       os.Getenv("E2E_CONTEXT"),
		image:         cmp.Or(os.Getenv("E2E_IMAGE"), defaultImage),
		workloadImage: cmp.Or(os.Getenv("E2E_WORKLOAD_IMAGE"), "holdfast-workload:dev"),
		releaseImage:  os.Getenv("E2E_RELEASE_IMAGE"),
		jupyterDir:    os.Getenv("E2E_JUPYTER_DIR"),
	}
	if c.kubeconfig == "" || c.context == "" {
		return nil, errors.New("name a disposable cluster with both E2E_KUBECONFIG and E2E_CONTEXT, or run `make e2e` with no E2E_ variable for a local node")
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: c.kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("E2E_KUBECONFIG: %w", err)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, c.context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("E2E_CONTEXT %q: %w", c.context, err)
	}
	config.QPS = -1
	if c.clientset, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	c.WithWatch, err = client.NewWithWatch(config, client.Options{})
	return c, err
}

// command prepares a kubectl call on this cluster.
func (c *cluster) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "kubectl", append([]string{"--kubeconfig", c.kubeconfig, "--context", c.context}, args...)...)
}

// kubectl returns standard output. The error includes standard error.
func (c *cluster) kubectl(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := c.command(ctx, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

// report runs kubectl for a failure report, in which an error is just more text.
func (c *cluster) report(args ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	out, err := c.kubectl(ctx, args...)
	if err != nil {
		out += err.Error()
	}
	return fmt.Sprintf("\n$ kubectl %s\n%s", strings.Join(args, " "), out)
}

// applyText applies manifests. A warning, such as one about pod security, is an error.
func (c *cluster) applyText(ctx context.Context, manifests string, flags ...string) error {
	cmd := c.command(ctx, append([]string{"apply", "--warnings-as-errors", "--filename=-"}, flags...)...)
	cmd.Stdin = strings.NewReader(manifests)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl apply: %w: %s", err, out)
	}
	return nil
}

// withImages points manifests at the images under test.
func (c *cluster) withImages(manifests string) string {
	return strings.NewReplacer(
		"image: "+defaultImage, "image: "+c.image,
		"image: busybox:1.37", "image: "+c.workloadImage,
	).Replace(manifests)
}
