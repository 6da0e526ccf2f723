package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const maxCellBytes = 60

var podKind = &kind{
	gvk:         corev1.SchemeGroupVersion.WithKind("Pod"),
	aliases:     []string{"pods", "po"},
	columns:     []string{"STATE", "WHO", "SINCE", "DEADLINE", "LAST-ACTIVE"},
	wideColumns: []string{"NODE", "DRAINED-BY", "PROTECT", "MESSAGE"},
	list:        listPods,
	why:         whyPod,
}

func listPods(ctx context.Context, c *apiclient.Client, q apiclient.Query, name string) ([]row, error) {
	// A watch needs one list, or a pod that is being enrolled would seem to go and come back.
	if q.Namespace == "" && name == "" && !c.Following() {
		return listClusterPods(ctx, c, q)
	}
	var pods corev1.PodList
	if err := c.Read(ctx, &pods, q.Named(name)); err != nil {
		return nil, err
	}
	return podRows(ctx, c, q.Namespace, podview.Pointers(pods.Items), name != "")
}

// podRows leaves out the pods that have not opted in, unless the user named them.
func podRows(ctx context.Context, c *apiclient.Client, namespace string, pods []*corev1.Pod, named bool) ([]row, error) {
	viewer, err := newViewer(ctx, c, namespace, pods...)
	if err != nil {
		return nil, err
	}
	var rows []row
	for _, pod := range pods {
		if r, shown := podRow(c, viewer, pod, named); shown {
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func podRow(c *apiclient.Client, viewer podview.Viewer, pod *corev1.Pod, named bool) (r row, shown bool) {
	p := viewer.View(pod)
	if p.State == podview.NotOptedIn && viewer.MayMisjudge(pod) {
		c.Notef("you may not read every pod's workload and Namespace, so a pod that opted in through one shows as opted in only once the operator has enrolled it")
	}
	r = row{p.Namespace, p.Name, p, func(now time.Time) []string { return podCells(p, now) }, pod}
	return r, p.State != podview.NotOptedIn || named || len(p.Problems) > 0
}

func podCells(p podview.Pod, now time.Time) []string {
	who := p.Who()
	if len(who) > 2 {
		who = []string{who[0], who[1], fmt.Sprintf("+%d", len(who)-2)}
	}
	state := string(p.State)
	if p.Held && p.State != podview.Held {
		state += ",Held"
	}
	if len(p.IdleTerminals) > 0 {
		state += ",Open"
	}
	var deadline, drainer string
	if p.Drain != nil {
		deadline, drainer = output.Relative(p.Drain.Deadline, now), p.Drain.RequestedBy
		if p.Drain.Cause.Deletes() {
			drainer = p.Drain.Deletion().String()
		}
	}
	protect := string(p.Protect)
	if p.ProtectFrom != "" {
		protect += " (" + p.ProtectFrom + ")"
	}
	return []string{
		state, plaintext.Line(strings.Join(who, ","), maxCellBytes), output.Age(p.Since, now), deadline, p.Activity.Cell(now),
		p.Node, plaintext.Line(drainer, maxCellBytes), protect, strings.Join(append([]string{p.Message}, p.Problems...), "; "),
	}
}

func getPod(ctx context.Context, c *apiclient.Client, name string) (*corev1.Pod, error) {
	var pod corev1.Pod
	return &pod, c.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: name}, &pod)
}
