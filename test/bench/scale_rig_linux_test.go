package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

const (
	podsPerNamespace = 100
	// writers is how many requests the benchmark makes at once. The operator has as many workers.
	writers      = 16
	operatorUser = "system:serviceaccount:" + operatorproc.Namespace + ":" + operatorproc.ServiceAccount
	baselineUser = "baseline"
	auditPolicy  = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [{
		"level": "Metadata", "users": ["` + operatorUser + `", "` + baselineUser + `"],
		"verbs": ["create", "update", "patch", "delete", "deletecollection"]}, {
		"level": "Metadata", "users": ["` + operatorUser + `"], "verbs": ["get"], "resources": [{"resources": ["pods"]}]}]}`
)

// rig is the control plane, pods and trackers that the rows of BenchmarkScale share.
type rig struct {
	owner    *testing.B
	dir      string
	cluster  *controlplane.ControlPlane
	trackers *trackers
	budgets  cache.Store
	pods     []*corev1.Pod
	operator *operatorproc.Operator // nil unless running
	// oneTenant is how many pods, counting from the first, share a namespace however many they are.
	oneTenant    int
	operatorArgs []string
}

func newRig(b *testing.B) *rig {
	r := newRigOn(b, controlplane.Options{})
	out, err := exec.CommandContext(b.Context(), "go", "build", "-buildvcs=false", "-o", r.path("baseline"), "./scalebaseline").CombinedOutput()
	require.NoError(b, err, "%s", out)
	return r
}

// newRigOn leaves out the baseline.
func newRigOn(b *testing.B, options controlplane.Options) *rig {
	r := &rig{owner: b, dir: b.TempDir(), trackers: startTrackers(b)}
	require.NoError(b, os.WriteFile(r.path("audit.json"), []byte(auditPolicy), 0o600))
	options.APIServerFlags = []string{"--audit-policy-file=" + r.path("audit.json"), "--audit-log-path=" + r.path("audit.log"), "--audit-log-maxsize=10000"}
	var err error
	r.cluster, err = controlplane.Start(b.Context(), options)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, r.cluster.Stop()) })
	require.NoError(b, operatorproc.Install(b.Context(), r.cluster))
	budgets := policyinformers.NewPodDisruptionBudgetInformer(r.cluster.Clientset, "", 0, nil)
	go budgets.RunWithContext(b.Context())
	r.budgets = budgets.GetStore()
	b.Cleanup(r.stopOperator)
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func waitFor(b *testing.B, what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(25 * time.Millisecond) {
		require.True(b, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func inParallel(b *testing.B, from, to int, do func(ctx context.Context, i int) error) {
	b.Helper()
	group, ctx := errgroup.WithContext(b.Context())
	group.SetLimit(writers)
	for i := from; i < to; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	require.NoError(b, group.Wait())
}

// grow adds running pods until there are size. The operator enrols the first thousand itself; the
// rest get its label with their status, which saves a third of the set-up.
func (r *rig) grow(b *testing.B, size int) {
	core, have := r.cluster.Clientset.CoreV1(), len(r.pods)
	if size <= have {
		return
	}
	for i := have; i < size; i += podsPerNamespace {
		if i > 0 && i < r.oneTenant {
			continue
		}
		_, err := core.Namespaces().Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.newPod(i).Namespace}}, metav1.CreateOptions{})
		require.NoError(b, err)
	}
	r.pods = append(r.pods, make([]*corev1.Pod, size-have)...)
	inParallel(b, have, size, func(ctx context.Context, i int) error {
		want := r.newPod(i)
		pod, err := core.Pods(want.Namespace).Create(ctx, want, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		want.Status.QOSClass = pod.Status.QOSClass
		if pod.Status = want.Status; i >= small {
			pod.Labels[hold.LabelPodUID] = string(pod.UID)
		}
		if pod, err = core.Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{}); err != nil {
			return err
		}
		r.pods[i] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}}
		return nil
	})
}

func (r *rig) newPod(i int) *corev1.Pod {
	team := i / podsPerNamespace
	if i < r.oneTenant {
		team = 0
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: teamName(team), Name: fmt.Sprintf("workspace-%d", i),
			Labels:      map[string]string{hold.LabelProtect: "true", "app": "workspace"},
			Annotations: map[string]string{hold.AnnotationTrackerPort: strconv.Itoa(r.trackers.port)},
		},
		Spec: corev1.PodSpec{ShareProcessNamespace: new(true), Containers: []corev1.Container{
			{Name: "shell", Image: "shell:1", Command: []string{"sleep", "infinity"}},
			{Name: hold.SidecarName, Image: "holdfast:dev", Command: []string{"/holdfast-tracker"}},
		}},
	}
	pod.Status = runningStatus(pod, i, podIP(i))
	return pod
}

// runOperator starts the operator unless it is running, and waits until it has polled every pod.
func (r *rig) runOperator(b *testing.B) {
	if r.operator != nil {
		return
	}
	began := time.Now()
	r.startOperator(b)
	r.awaitCoverage(b, began)
}

func (r *rig) startOperator(b *testing.B) {
	var err error
	r.operator, err = operatorproc.Start(b.Context(), r.cluster, operatorproc.Options{Webhooks: true, LeaderElect: true, Args: r.operatorArgs})
	require.NoError(b, err)
}

func (r *rig) stopOperator() {
	if operator := r.operator; operator != nil {
		r.operator = nil
		require.NoError(r.owner, operator.Stop())
	}
}

// startBaseline returns once the baseline has begun to poll, and says when that was.
func (r *rig) startBaseline(b *testing.B) (*process.Process, time.Time) {
	kubeconfig, err := r.cluster.UserKubeconfig(baselineUser, "system:masters")
	require.NoError(b, err)
	cmd := exec.Command(r.path("baseline"))
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig}
	began := time.Now()
	baseline, err := process.Start(cmd)
	require.NoError(b, err)
	b.Cleanup(baseline.Kill)
	waitFor(b, "the baseline's first poll", func() bool { return len(r.trackers.since(began)) > 0 })
	return baseline, r.trackers.since(began)[0].asked
}

// awaitCoverage waits until every pod has been polled since from, and returns how long that took.
func (r *rig) awaitCoverage(b *testing.B, from time.Time) time.Duration {
	var last time.Time
	waitFor(b, "a poll of every pod", func() bool {
		var pods int
		if pods, last = r.trackers.coverage(from, len(r.pods)); pods < len(r.pods) {
			time.Sleep(100 * time.Millisecond) // Counting competes with what it measures.
		}
		return pods == len(r.pods)
	})
	return last.Sub(from)
}

// lastSweep returns when the operator's latest sweep began, by its own metric.
func (r *rig) lastSweep(b *testing.B) time.Time {
	metrics, err := r.operator.Metrics(b.Context())
	require.NoError(b, err)
	return time.UnixMilli(int64(1000 * metrics.Select("holdfast_watcher_last_sweep_timestamp_seconds", `watcher="tty"`).Sum()))
}

// writes counts user's write requests by resource, refused ones included, in the API server's audit log.
// ended is when the last one that was not for the lease was answered.
func (r *rig) writes(b *testing.B, user string, from time.Time) (counts map[string]float64, ended time.Time) {
	log, err := os.ReadFile(r.path("audit.log"))
	require.NoError(b, err)
	counts = map[string]float64{}
	for line := range strings.Lines(string(log)) {
		var entry struct {
			Verb                     string
			User                     struct{ Username string }
			ObjectRef                struct{ Resource, Namespace, Name string }
			RequestReceivedTimestamp time.Time
			StageTimestamp           time.Time
		}
		if !strings.HasSuffix(line, "\n") {
			break // still being written
		}
		require.NoError(b, json.Unmarshal([]byte(line), &entry))
		if entry.User.Username != user || entry.RequestReceivedTimestamp.Before(from) {
			continue
		}
		if ref := entry.ObjectRef; ref.Resource == "leases" && ref.Namespace == operatorproc.Namespace && ref.Name == "holdfast" {
			counts[leaderLease]++
		} else if entry.Verb == "get" {
			counts[podReads]++
		} else {
			counts[ref.Resource]++
			ended = entry.StageTimestamp
		}
	}
	return counts, ended
}

// These two are counted beside the resources that were written.
const leaderLease, podReads = "leader lease", "reads of pods"

// usage is what a process has used so far. Memory is in MiB, and file is the part of rss that maps the binary.
type usage struct{ rss, file, peak, cpuSeconds float64 }

func usageOf(b *testing.B, pid int) usage {
	proc, err := procfs.NewProc(pid)
	require.NoError(b, err)
	status, err := proc.NewStatus()
	require.NoError(b, err)
	stat, err := proc.Stat()
	require.NoError(b, err)
	return usage{float64(status.VmRSS) / mebibyte, float64(status.RssFile) / mebibyte, float64(status.VmHWM) / mebibyte, stat.CPUTime()}
}
