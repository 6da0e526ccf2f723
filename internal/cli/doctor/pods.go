package doctor

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// enrolGrace is how long a new pod may wait for the operator.
const enrolGrace = 30 * time.Second

// checkPods reports a mistake that a workload's pods share only once.
func (e *exam) checkPods(s settings.Settings) {
	type mistake struct {
		owner   types.UID
		message string
	}
	first, more := map[mistake]int{}, map[int]int{}
	viewer := e.viewer(s)
	for i := range e.pods.Items {
		pod := &e.pods.Items[i]
		if pod.DeletionTimestamp != nil || podstatus.Finished(pod) {
			continue
		}
		one := exam{facts: e.facts}
		one.checkPod(pod, viewer)
		for _, f := range one.found {
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
				m := mistake{owner.UID, f.Message}
				if at, seen := first[m]; seen {
					more[at]++
					continue
				}
				first[m] = len(e.found)
			}
			e.found = append(e.found, f)
		}
	}
	for at, n := range more {
		e.found[at].Message += " (also in " + output.Count(n, "other pod") + " of the same workload)"
	}
}

func (e *exam) checkPod(pod *corev1.Pod, viewer podview.Viewer) {
	o := object{"Pod", pod.Namespace, pod.Name}
	e.checkKeys(o, pod)
	if _, err := hold.OptedIn(pod); err != nil {
		e.add(failure, hold.ReasonInvalidLabel, o, err.Error(), e.kubectl("label", o, "--overwrite", hold.LabelProtect+"=true")+", and correct any template that it came from")
	}
	state := viewer.View(pod).State
	if state == podview.NotOptedIn {
		return
	}
	options := viewer.Options(pod)
	for _, problem := range options.Problems {
		e.add(failure, hold.ReasonInvalidOptions, o, problem, "correct it where it is written: on the pod, in its template, or on its workload or Namespace")
	}
	if state == podview.NotEnrolled && e.now.Sub(pod.CreationTimestamp.Time) > enrolGrace {
		level, message, needs := failure, "has opted in, but the operator has not enrolled it, so nothing protects it", "may patch the pod"
		if from := viewer.Membership(pod).From; from != podview.KindPod && from != "" {
			needs += " and watch its " + from
		}
		if viewer.MayMisjudge(pod) {
			level, message = warning, viewer.View(pod).Message
		}
		e.add(level, "NotEnrolled", o, message, "check that the operator runs and "+needs+": "+e.kubectl("logs", object{"Deployment", e.operatorNamespace, operatorName}))
	}
	if key := hold.LastingRelease(pod); key != "" {
		e.add(warning, "StaysReleased", o, "the annotation "+key+" releases it for good, so no session in it is protected",
			e.run.Holdfast("release", o.ref(), "-n", pod.Namespace, "--undo")+", or --once to end only the present hold; and correct any template that it came from")
	}
	if options.Released != "" {
		return
	}
	e.checkTracker(o, pod, viewer)
	var others []string
	for i := range e.budgets.Items {
		if b := &e.budgets.Items[i]; hold.BudgetOwner(b) == nil && b.Namespace == pod.Namespace && hold.Selects(b, pod) {
			others = append(others, b.Name)
		}
	}
	switch {
	case len(others) > 1:
		e.add(failure, hold.ReasonOverlappingBudget, o, "several PodDisruptionBudgets select it ("+strings.Join(others, ", ")+"), so every eviction fails with HTTP 500", "change their selectors so that only one matches")
	case len(others) == 1 && viewer.Settings.Holds.Enforcement == settings.EnforceByBudget:
		e.add(warning, hold.ReasonOverlappingBudget, o, "PodDisruptionBudget "+others[0]+" also selects it; if the webhook is down during a hold, evictions fail with HTTP 500 and abort a drain",
			"keep the webhook running, take the pod out of that budget, or set holds.enforcement: webhook")
	}
}

func (e *exam) checkTracker(o object, pod *corev1.Pod, viewer podview.Viewer) {
	options := viewer.Options(pod)
	busyURL, unusable := options.BusyProbe.URL(pod)
	sidecar, probed := options.Sidecar, busyURL != "" || unusable != nil
	needsNode := sidecar == "" && !probed
	nodeTracker := object{"DaemonSet", e.operatorNamespace, hold.NodeTrackerName}
	switch unreachable := podstatus.Condition(pod, hold.ConditionUnreachable); {
	case needsNode && e.nodeTracker.missing:
		e.add(failure, "NoTracker", o, "has no tracker sidecar and the node tracker is not installed, so nobody in it can be seen",
			e.addTracker())
	case needsNode && pod.Spec.NodeName != "" && e.trackerPods != nil && !slices.ContainsFunc(e.trackerPods.Items, func(t corev1.Pod) bool {
		return t.Spec.NodeName == pod.Spec.NodeName && podstatus.IsTrue(&t, corev1.PodReady)
	}):
		e.add(failure, "NoTracker", o, "has no tracker sidecar, and no node tracker is ready on node "+pod.Spec.NodeName,
			"check the tolerations and events in "+e.kubectl("describe", nodeTracker))
	case unreachable != nil:
		logs := e.kubectl("logs", nodeTracker)
		if sidecar != "" {
			logs = e.kubectl("logs", o, "-c", sidecar)
		} else if probed {
			logs = e.kubectl("logs", o)
		}
		e.add(failure, hold.ReasonTrackerUnreachable, o, "the operator cannot tell whether it is in use: "+unreachable.Message,
			e.probeFix(unreachable.Message, options.BusyProbe.Preset, logs))
	}
}
