package bench

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// singleLogins times logins that are a tenth of a second apart, each on another node.
func (c *cluster) singleLogins(b *testing.B) figures {
	const logins = 300
	c.run(b)
	took := make([]float64, logins)
	var waiting sync.WaitGroup
	for n := range logins {
		pod, began := n*(len(c.pods)/logins-1), time.Now()
		c.trackerOf(pod).login(pod, true)
		defer c.trackerOf(pod).login(pod, false)
		waiting.Go(func() {
			for !c.hasBudget(pod) && time.Since(began) < time.Minute {
				time.Sleep(10 * time.Millisecond)
			}
			took[n] = time.Since(began).Seconds()
		})
		time.Sleep(100 * time.Millisecond)
	}
	waiting.Wait()
	slices.Sort(took)
	return figures{"median-s": took[logins/2], "p99-s": took[logins*99/100-1], "slowest-s": took[logins-1]}
}

// manyLogins gives the median of each figure. Every round has pods that were never held.
func (c *cluster) manyLogins(b *testing.B) figures {
	all := map[string][]float64{}
	for round := range rounds {
		for name, value := range c.loginRound(b, round*2*small) {
			all[name] = append(all[name], value)
		}
	}
	measured := figures{"worst-ratio": slices.Max(all["ratio"])}
	for name, values := range all {
		measured[name] = median(values)
	}
	return measured
}

// loginRound compares a thousand logins at once, two on each node, with a plain client's writes for the next thousand pods.
func (c *cluster) loginRound(b *testing.B, first int) figures {
	c.run(b)
	time.Sleep(3 * time.Second) // The control plane gets the same rest that settle gives it before the plain client.
	began := time.Now()
	for pod := first; pod < first+small; pod++ {
		c.trackerOf(pod).login(pod, true)
	}
	waitFor(b, "every budget", func() bool { return c.budgetCount() == small })
	budgets := time.Since(began)
	writes, ended := c.settle(b, began)
	require.GreaterOrEqual(b, writes["events"], float64(small))
	model, err := c.cluster.Clientset.CoreV1().Pods(c.pods[first].Namespace).Get(b.Context(), c.pods[first].Name, metav1.GetOptions{})
	require.NoError(b, err)

	c.stopOperator()
	plain := c.plainWrites(b, model, first+small, 1)
	for pod := first; pod < first+small; pod++ {
		c.trackerOf(pod).login(pod, false)
	}
	c.run(b)
	waitFor(b, "the budgets to go", func() bool { return c.budgetCount() == 0 })
	c.settle(b, time.Now())
	return figures{
		"budgets-s": budgets.Seconds(), "written-s": ended.Sub(began).Seconds(), "writes/login": besidesLease(writes) / small,
		"plain-budgets-s": plain["logins-s"], "plain-written-s": plain["written-s"], "ratio": ended.Sub(began).Seconds() / plain["written-s"],
	}
}

// churn starts 50 pods a second that each live for ten. It times each from the write that says that it runs until its
// tracker is asked about its containers, and counts the operator's requests for pods. That time includes the write, so
// write-p99-s shows whether the API server kept up.
func (c *cluster) churn(b *testing.B) figures {
	const perSecond, length, life = 50, 3 * time.Minute, 10 * time.Second
	c.run(b)
	took := slices.Repeat([]float64{life.Seconds()}, perSecond*int(length.Seconds()))
	wrote := make([]float64, len(took))
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(b.Context())
	began, before := time.Now(), usageOf(b, c.operator.PID())
	var early map[string]float64
	group.Go(func() error {
		time.Sleep(life - time.Second) // No pod has been deleted yet.
		early, _ = c.writes(b, operatorUser, began)
		return nil
	})
	for n := range took {
		time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / perSecond)))
		group.Go(func() error {
			write, err := c.live(ctx, 1<<20+n, life, func(waited time.Duration) {
				mu.Lock()
				defer mu.Unlock()
				took[n] = waited.Seconds()
			})
			wrote[n] = write.Seconds()
			return err
		})
	}
	require.NoError(b, group.Wait())
	cores := (usageOf(b, c.operator.PID()).cpuSeconds - before.cpuSeconds) / time.Since(began).Seconds()
	writes, _ := c.writes(b, operatorUser, began)
	pods := float64(len(took))
	mu.Lock()
	defer mu.Unlock()
	slices.Sort(took)
	slices.Sort(wrote)
	p99 := len(took)*99/100 - 1
	return figures{
		"pods": pods, "p99-s": took[p99], "slowest-s": took[len(took)-1], "write-p99-s": wrote[p99], "cores": cores,
		"writes/pod": besidesLease(writes) / pods, "reads/pod": writes[podReads] / pods, "reads/enrolment": early[podReads] / early["pods"],
	}
}

// live plays the ReplicaSet controller and the kubelet for one pod, and returns how long its status took to write.
func (c *cluster) live(ctx context.Context, i int, life time.Duration, asked func(time.Duration)) (time.Duration, error) {
	node := i % len(c.trackers.nodes)
	want, its := workloadPod(i, node), c.trackers.nodes[node]
	want.Namespace, want.UID = teamName(i%100), ""
	pods := c.cluster.Clientset.CoreV1().Pods(want.Namespace)
	pod, err := pods.Create(ctx, want, metav1.CreateOptions{})
	if err != nil {
		return 0, err
	}
	status, err := json.Marshal(map[string]corev1.PodStatus{"status": want.Status})
	if err != nil {
		return 0, err
	}
	uid, running := string(pod.UID), time.Now()
	its.start(i, uid)
	defer its.stop(uid)
	its.await(uid, func() { asked(time.Since(running)) })
	if _, err := pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, status, metav1.PatchOptions{}, "status"); err != nil {
		return 0, err
	}
	write := time.Since(running)
	time.Sleep(life)
	return write, pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
}
