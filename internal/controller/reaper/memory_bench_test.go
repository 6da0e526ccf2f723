package reaper

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kinds"
	"github.com/holdfast-operator/holdfast/watchers"
)

// benchObjects is a size at which Go's maps have just doubled, and so waste the most.
const benchObjects = 4000

var benchConditions = strings.Split("A B C D E F G H", " ")

// largeObjects serves every resource as pages of 64 KiB objects, decoded afresh and never kept.
type largeObjects struct {
	dynamic.NamespaceableResourceInterface
}

func (l largeObjects) Resource(schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return l
}

func (l largeObjects) Namespace(string) dynamic.ResourceInterface { return l }

func (largeObjects) Watch(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
	watcher := watch.NewFake()
	context.AfterFunc(ctx, watcher.Stop)
	return watcher, nil
}

func (largeObjects) List(_ context.Context, options metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	const at = `"2030-01-01T12:00:00Z"`
	var conditions []string
	for _, name := range benchConditions {
		conditions = append(conditions, fmt.Sprintf(`{"type": %q, "status": "True", "lastHeartbeatTime": %s}`, name, at))
	}
	first, _ := strconv.Atoi(options.Continue)
	end := min(first+int(options.Limit), benchObjects)
	page := &unstructured.UnstructuredList{Items: make([]unstructured.Unstructured, end-first)}
	for i := range page.Items {
		if err := page.Items[i].UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "example.com/v1", "kind": "Tunnel",
			"metadata": {"namespace": "edge-tunnels", "name": "tunnel-endpoint-%08d", "uid": "%036[1]d", "annotations": {"padding": "%s"}},
			"spec": {"renewTime": %s}, "status": {"at": %[3]s, "conditions": [%s]}}`,
			first+i, strings.Repeat("x", 64<<10), at, strings.Join(conditions, ","))); err != nil {
			return nil, err
		}
	}
	if end < benchObjects {
		page.SetContinue(strconv.Itoa(end))
	}
	return page, nil
}

// BenchmarkRetainedPerObject measures all that a policy's feeds, roster and fleet keep of each object,
// which should be at most 1 KiB.
func BenchmarkRetainedPerObject(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // Empties the sync.Pools.
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for name, spec := range map[string]v1alpha1.HeartbeatSource{
		"field": {Field: ".status.at"}, "8-conditions": {Conditions: benchConditions}, "lease": {Lease: &v1alpha1.LeaseSource{}},
	} {
		b.Run(name, func(b *testing.B) {
			source, err := heartbeat.NewSource(spec)
			require.NoError(b, err)
			p := &plan{policy: &v1alpha1.HeartbeatPolicy{}, source: source, timing: heartbeat.Timing{StaleAfter: time.Hour}}
			p.policy.Spec.Heartbeat = spec
			for b.Loop() {
				scanner, err := watchers.NewHeartbeatScanner(watchers.HeartbeatConfig[Ref]{Name: "bench", Members: bus.NewTopic("bench", func(r Ref) Ref { return r })})
				require.NoError(b, err)
				before := heap()
				run := startRun(b.Context(), Options{Kinds: &kinds.Client{Objects: largeObjects{}}, Scanner: scanner}, p)
				require.Eventually(b, func() bool {
					census, _ := run.fleet.Scan(b.Context())
					return census.Healthy == benchObjects
				}, 5*time.Minute, 50*time.Millisecond)
				b.ReportMetric((heap()-before)/benchObjects, "retained-B/object")
				run.stop()
			}
		})
	}
}
