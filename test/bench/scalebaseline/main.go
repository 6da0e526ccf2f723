// Command scalebaseline is the straightforward controller that the scale benchmarks measure beside
// the operator: it caches every pod whole, asks one tracker after another, and writes budgets through
// a client limited to 20 requests a second. Its interval and timeout are the operator's defaults.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

type change struct {
	pod   *corev1.Pod
	inUse bool
}

func main() {
	ctx := context.Background()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		log.Fatal(err)
	}
	config.QPS, config.Burst = 20, 30
	api := kubernetes.NewForConfigOrDie(config)
	caches := informers.NewSharedInformerFactory(api, 0)
	pods, budgets := caches.Core().V1().Pods().Lister(), caches.Policy().V1().PodDisruptionBudgets().Lister()
	caches.Start(ctx.Done())
	caches.WaitForCacheSync(ctx.Done())

	changes := workqueue.NewTyped[change]()
	go write(ctx, api, changes)
	trackers := &http.Client{Timeout: time.Second, Transport: &http.Transport{}}
	for tick := time.Tick(2 * time.Second); ; <-tick {
		optedIn, _ := pods.List(labels.SelectorFromSet(labels.Set{hold.LabelProtect: "true"})) // a cache cannot fail
		for _, pod := range optedIn {
			inUse, err := ask(trackers, pod)
			if err != nil {
				log.Print(err)
				continue
			}
			if _, err := budgets.PodDisruptionBudgets(pod.Namespace).Get(hold.Budget(pod, 0).Name); inUse != (err == nil) {
				changes.Add(change{pod, inUse})
			}
		}
	}
}

func ask(trackers *http.Client, pod *corev1.Pod) (bool, error) {
	address := net.JoinHostPort(pod.Status.PodIP, pod.Annotations[hold.AnnotationTrackerPort])
	response, err := trackers.Get("http://" + address + trackerapi.StatusPath) //nolint:noctx // The client has a timeout.
	if err != nil {
		return false, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return false, err
	}
	var status trackerapi.Status
	err = json.Unmarshal(body, &status)
	return status.Total > 0, err
}

func write(ctx context.Context, api kubernetes.Interface, changes workqueue.TypedInterface[change]) {
	for {
		c, _ := changes.Get()
		budget, budgets := hold.Budget(c.pod, 0), api.PolicyV1().PodDisruptionBudgets(c.pod.Namespace)
		var err error
		if c.inUse {
			_, err = budgets.Create(ctx, budget, metav1.CreateOptions{})
		} else {
			err = budgets.Delete(ctx, budget.Name, metav1.DeleteOptions{})
		}
		if err != nil {
			log.Print(err)
		}
		changes.Done(c)
	}
}
