package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

const nodeSignal = `{"apiVersion": "holdfast.dev/v1alpha1", "kind": "Signal", "metadata": {"name": %[1]q}, "spec": {
	"http": {"url": "%[2]s/api/v1/query?query=%[1]s", "interval": %[3]q, "tokenSecretRef": {"name": "token", "key": "token"}},
	"select": "body.data.result.map(r, r.metric.node)", "target": {"apiVersion": "v1", "kind": "Node"},
	"effect": {"taint": {"key": %[1]q, "effect": "NoSchedule"}}, "wake": {"tokenSecretRef": {"name": "token", "key": "token"}}}}`

// signalRig is two replicas with default settings, some Nodes, and a server that answers as Prometheus does, with no ETag.
type signalRig struct {
	*testing.B
	cluster *controlplane.ControlPlane
	leader  *operatorproc.Operator
	// wakes has the leader's address, and then the standby's.
	wakes []string
	url   string
	reply atomic.Pointer[string]
	polls atomic.Int64
}

func newSignalRig(b *testing.B, nodes int) *signalRig {
	log.SetLogger(logr.Discard())
	cluster, err := controlplane.Start(b.Context(), controlplane.Options{NoControllerManager: true})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, cluster.Stop()) })
	r := &signalRig{B: b, cluster: cluster}
	inParallel(b, 0, nodes, func(ctx context.Context, i int) error {
		name := fmt.Sprint("node-", i)
		_, err := cluster.Clientset.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelTopologyZone: fmt.Sprint("zone-", i%3)},
		}}, metav1.CreateOptions{})
		return err
	})
	address, err := loopback.Reserve()
	require.NoError(b, err)
	b.Cleanup(address.Release)
	r.wakes = []string{address.Port(8082), address.Port(8083)}
	r.leader = startOperator(b, cluster, operatorproc.Options{LeaderElect: true, Args: []string{"--wake-bind-address=" + r.wakes[0]}})
	waitFor(b, "a leader", func() bool { return r.metric("leader_election_master_status") == 1 })
	startOperator(b, cluster, operatorproc.Options{LeaderElect: true, Args: []string{"--wake-bind-address=" + r.wakes[1]}})
	_, err = cluster.Kubectl(b.Context(), "-n", operatorproc.Namespace, "create", "secret", "generic", "token", "--from-literal=token=secret")
	require.NoError(b, err)

	r.selectNodes(0, 0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		r.polls.Add(1)
		fmt.Fprint(w, *r.reply.Load())
	}))
	b.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *signalRig) selectNodes(from, to int) {
	var results []string
	for i := from; i < to; i++ {
		results = append(results, fmt.Sprintf(`{"metric": {"__name__": "disk_failing", "job": "nodes", "node": "node-%d"}, "value": [1435781451.781, "1"]}`, i))
	}
	r.reply.Store(new(`{"status": "success", "data": {"resultType": "vector", "result": [` + strings.Join(results, ",") + `]}}`))
}

func (r *signalRig) create(count int, interval string) {
	inParallel(r.B, 0, count, func(ctx context.Context, i int) error {
		return r.cluster.Clientset.Discovery().RESTClient().Post().AbsPath("/apis/holdfast.dev/v1alpha1/signals").
			Body(fmt.Appendf(nil, nodeSignal, fmt.Sprint("s", i), r.url, interval)).Do(ctx).Error()
	})
	waitFor(r.B, "the Signals", func() bool { return r.metric("holdfast_signal_ready") == float64(count) })
}

func (r *signalRig) metric(name string, labels ...string) float64 {
	metrics, err := r.leader.Metrics(r.Context())
	require.NoError(r, err)
	return metrics.Select(name, labels...).Sum()
}

// writes counts the API server's write requests for a resource.
func (r *signalRig) writes(resource string) (count float64) {
	text, err := r.cluster.Clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(r.Context())
	require.NoError(r, err)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "apiserver_request_total{") && strings.Contains(line, `resource="`+resource+`"`) &&
			slices.ContainsFunc([]string{"POST", "PUT", "PATCH"}, func(verb string) bool { return strings.Contains(line, `verb="`+verb+`"`) }) {
			var value float64
			_, err := fmt.Sscan(line[strings.LastIndex(line, " "):], &value)
			require.NoError(r, err)
			count += value
		}
	}
	return count
}

// BenchmarkSignalWake times 300 wakes to each replica, from the POST until a watch sees the taint come or go on one of 5,000 Nodes.
func BenchmarkSignalWake(b *testing.B) {
	const wakes = 300
	r := newSignalRig(b, 5000)
	r.create(1, "1h")
	changes, err := r.cluster.Clientset.CoreV1().Nodes().Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=node-0", ResourceVersion: "0"})
	require.NoError(b, err)
	defer changes.Stop()
	require.Equal(b, watch.Added, (<-changes.ResultChan()).Type)
	for b.Loop() {
		for replica, role := range []string{"leader", "standby"} {
			var took []time.Duration
			for i := range wakes {
				time.Sleep(100 * time.Millisecond)
				r.selectNodes(0, 1-i%2)
				request, err := http.NewRequestWithContext(b.Context(), http.MethodPost, "http://"+r.wakes[replica]+"/signals/s0", nil)
				require.NoError(b, err)
				request.Header.Set("Authorization", "Bearer secret")
				began := time.Now()
				response, err := http.DefaultClient.Do(request)
				require.NoError(b, err)
				require.NoError(b, response.Body.Close())
				require.Equal(b, http.StatusAccepted, response.StatusCode)
				taints := (<-changes.ResultChan()).Object.(*corev1.Node).Spec.Taints
				took = append(took, time.Since(began))
				require.Equal(b, i%2 == 0, slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == "s0" }))
			}
			slices.Sort(took)
			b.ReportMetric(took[wakes/2].Seconds()*1000, role+"-p50-ms")
			b.ReportMetric(took[wakes*99/100].Seconds()*1000, role+"-p99-ms")
		}
	}
}

// BenchmarkSignalsIdle measures the leader for 90 s, while 1,000 Signals with a token each get ten names every 30 s.
// The names match none of the 100 Nodes, which could not sensibly carry a thousand taints.
func BenchmarkSignalsIdle(b *testing.B) {
	const signals, window = 1000, 90 * time.Second
	r := newSignalRig(b, 100)
	r.selectNodes(100, 110)
	r.create(signals, "30s")
	time.Sleep(5 * time.Second)
	for b.Loop() {
		writes, polls, before := r.writes("signals"), r.polls.Load(), usageOf(b, r.leader.PID())
		time.Sleep(window)
		after := usageOf(b, r.leader.PID())
		b.ReportMetric((after.cpuSeconds-before.cpuSeconds)/window.Seconds(), "cores")
		b.ReportMetric(after.rss, "rss-MiB")
		b.ReportMetric(float64(r.polls.Load()-polls)/signals, "polls/signal")
		b.ReportMetric(r.writes("signals")-writes, "writes")
	}
}

// BenchmarkSignalOverManyNodes counts writes to 5,000 Nodes while one Signal taints 1,000, keeps them for ten polls, and swaps 10 for 10 others.
func BenchmarkSignalOverManyNodes(b *testing.B) {
	r := newSignalRig(b, 5000)
	r.create(1, "1s")
	changed := 0.0
	step := func(name string, from, to int, changes float64) {
		writes, began := r.writes("nodes"), time.Now()
		r.selectNodes(from, to)
		changed += changes
		waitFor(b, name, func() bool { return r.metric("holdfast_signal_changes_total") == changed })
		if changes > 0 {
			b.ReportMetric(time.Since(began).Seconds(), name+"-s")
		}
		polls := r.polls.Load()
		waitFor(b, "ten polls", func() bool { return r.polls.Load() > polls+10 })
		b.ReportMetric(r.writes("nodes")-writes, name+"-writes")
	}
	for b.Loop() {
		step("taint", 0, 1000, 1000)
		step("keep", 0, 1000, 0)
		step("swap", 10, 1010, 20)
		step("undo", 0, 0, 1000)
	}
	b.ReportMetric(usageOf(b, r.leader.PID()).rss, "rss-MiB")
}
