package bench

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/operator/pki"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

const (
	// idleWindow spans two keep-alives of every tracker, and has a scrape of the metrics in every half.
	idleWindow = 40 * time.Second
	// shippedLimit is what the operator gives Go's collector under the manifests' limit of 512 MiB.
	shippedLimit = "460MiB"
)

// cluster is a rig whose pods have no sidecar, and whose nodes each have a tracker.
type cluster struct {
	*rig
	trackers *nodeTrackers
	nodeOf   []int // by pod
}

// BenchmarkCluster measures the operator with node trackers, up to Kubernetes' own limits. Each row grows the cluster
// that the one before has left. CLUSTER_PPROF (an address) makes the operator serve profiles.
func BenchmarkCluster(b *testing.B) {
	b.Setenv("GOMEMLIMIT", shippedLimit)
	c := newCluster(b)
	at := func(pods, nodes int, measure func(*testing.B) figures) func(*testing.B) figures {
		return func(b *testing.B) figures { c.grow(b, pods, nodes); return measure(b) }
	}
	runRows(b, []row{
		{"15000/idle", at(15_000, 500, c.startAndIdle)},
		{"20000/idle", at(20_000, 500, c.startAndIdle)},
		{"20000/released", at(20_000, 500, c.releasedTrackers)},
		{"20000/logins", at(20_000, 500, c.manyLogins)},
		{"20000/churn", at(20_000, 500, c.churn)},
		{"50000/idle", at(50_000, 1700, c.startAndIdle)},
		{"150000/idle", at(150_000, 5000, c.startAndIdle)},
		{"150000/login", at(150_000, 5000, c.singleLogins)},
		{"150000/cli", at(150_000, 5000, c.commands)},
	})
}

func newCluster(b *testing.B) *cluster {
	c := &cluster{rig: newRigOn(b, controlplane.Options{NoControllerManager: true})}
	_, err := c.cluster.Kubectl(b.Context(), "apply", "-f", filepath.Join("..", "..", "config", "node-tracker", "daemonset.yaml"))
	require.NoError(b, err)
	c.startOperator(b) // It issues the trackers' certificate.
	defer c.stopOperator()
	secret, err := c.cluster.Clientset.CoreV1().Secrets(operatorproc.Namespace).Get(b.Context(), pki.TrackerSecret, metav1.GetOptions{})
	require.NoError(b, err)
	certificate, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	require.NoError(b, err)
	operators := x509.NewCertPool()
	require.True(b, operators.AppendCertsFromPEM(secret.Data["ca.crt"]))
	c.trackers = &nodeTrackers{tls: &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: operators,
	}}
	if address := os.Getenv("CLUSTER_PPROF"); address != "" {
		c.operatorArgs = []string{"--pprof-bind-address=" + address}
	}
	return c
}

// grow stops the operator if there is anything to add. New pods go to the new nodes, if there are any, and are
// already enrolled.
func (c *cluster) grow(b *testing.B, pods, nodes int) {
	have, first := len(c.pods), len(c.trackers.nodes)
	if pods <= have {
		return
	}
	c.stopOperator()
	if nodes > first {
		c.trackers.grow(c.owner, nodes)
		c.seed(b, first, nodes, "minions", seededNode)
		c.seed(b, first, nodes, "pods", seededTracker)
	} else {
		first = 0
	}
	c.seed(b, have/podsPerNamespace, pods/podsPerNamespace, "namespaces", seededNamespace)
	c.pods = append(c.pods, make([]*corev1.Pod, pods-have)...)
	for i := have; i < pods; i++ {
		c.nodeOf = append(c.nodeOf, first+i%(nodes-first))
	}
	c.seed(b, have, pods, "pods", func(i int) client.Object {
		pod := workloadPod(i, c.nodeOf[i])
		pod.Labels[hold.LabelPodUID] = string(pod.UID)
		c.pods[i] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}}
		return pod
	})
	for i := have; i < pods; i++ {
		c.trackerOf(i).start(i, string(c.pods[i].UID))
	}
}

func (c *cluster) trackerOf(pod int) *nodeTracker { return c.trackers.nodes[c.nodeOf[pod]] }

func (c *cluster) metric(b *testing.B, name string, labels ...string) float64 {
	metrics, err := c.operator.Metrics(b.Context())
	require.NoError(b, err)
	return metrics.Select(name, labels...).Sum()
}

// run starts the operator unless it is running, and returns how long it took to know of every pod whether it is in use.
func (c *cluster) run(b *testing.B) (known time.Duration) {
	began := time.Now()
	if c.operator == nil {
		c.startOperator(b)
	}
	waitFor(b, "every pod to be known", func() bool {
		time.Sleep(time.Second)
		return c.metric(b, "holdfast_watcher_targets", `watcher="tty"`, `state="absent"`) == float64(len(c.pods))
	})
	known = time.Since(began)
	waitFor(b, "every pod to be reconciled", func() bool {
		time.Sleep(time.Second)
		return c.metric(b, "workqueue_depth") == 0
	})
	return known
}

func (c *cluster) startAndIdle(b *testing.B) figures {
	c.stopOperator()
	asked := c.trackers.requests.Load()
	known := c.run(b)
	asked = c.trackers.requests.Load() - asked
	start := usageOf(b, c.operator.PID())
	time.Sleep(5 * time.Second)

	before, began := usageOf(b, c.operator.PID()), time.Now()
	for range 2 {
		time.Sleep(idleWindow / 2)
		require.Equal(b, float64(len(c.pods)), c.metric(b, "holdfast_watcher_targets", `watcher="tty"`, `state="absent"`))
	}
	after, took := usageOf(b, c.operator.PID()), time.Since(began)
	writes, _ := c.writes(b, operatorUser, began)
	return figures{
		"known-s": known.Seconds(), "start-cpu-s": start.cpuSeconds, "start-requests/node": float64(asked) / float64(len(c.trackers.nodes)),
		"cores": (after.cpuSeconds - before.cpuSeconds) / took.Seconds(), "rss-MiB": after.rss, "peak-MiB": after.peak, "writes": besidesLease(writes),
	}
}

func (c *cluster) releasedTrackers(b *testing.B) figures {
	c.trackers.released.Store(true)
	defer c.trackers.released.Store(false)
	defer c.stopOperator()
	return c.startAndIdle(b)
}

// commands times the two that read most.
func (c *cluster) commands(b *testing.B) figures {
	c.run(b)
	binary, err := binaries.Build(b.Context(), "holdfast")
	require.NoError(b, err)
	measured := figures{}
	for name, command := range map[string]struct {
		args []string
		want string
	}{
		"status": {[]string{"status", "-A"}, c.pods[len(c.pods)-1].Name},
		"why":    {[]string{"why", "node/" + nodeName(7)}, "a drain of node/" + nodeName(7)},
	} {
		cmd, began := exec.CommandContext(b.Context(), binary, command.args...), time.Now()
		cmd.Env = []string{"KUBECONFIG=" + c.cluster.Kubeconfig}
		var out strings.Builder
		cmd.Stdout, cmd.Stderr = &out, &out
		require.NoError(b, cmd.Start())
		var sampling sync.WaitGroup
		sampling.Go(func() { measured[name+"-MiB"] = peakOf(cmd.Process.Pid) })
		err := cmd.Wait()
		took := time.Since(began)
		sampling.Wait()
		require.True(b, err == nil && strings.Contains(out.String(), command.want), "%v: %.2000s", err, &out)
		measured[name+"-s"] = took.Seconds()
	}
	return measured
}

// peakOf follows a process until it exits. Its resource usage would not do, which starts from ours at the fork.
func peakOf(pid int) (mebibytes float64) {
	for process, err := procfs.NewProc(pid); err == nil; time.Sleep(20 * time.Millisecond) {
		var status procfs.ProcStatus
		status, err = process.NewStatus()
		mebibytes = max(mebibytes, float64(status.VmHWM)/mebibyte)
	}
	return mebibytes
}
