package doctor

import (
	"slices"
	"strings"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// probeFix says what to do about a failed probe. The cause is known only by its words, which the
// operator records on the pod. preset is that of the pod's busy probe, if any, and logs is the command for the
// log of what was asked.
func (e *exam) probeFix(cause, preset, logs string) string {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(cause, phrase) })
	}
	switch {
	case says("the tracker is blind", "cannot see the other containers", "sees none of the pod's containers", "cannot read container"):
		return "the tracker answers, but cannot see the pod's terminals: mend what it names, or opt the pod out; see " + logs
	case says("annotation " + hold.AnnotationBusyWhen):
		return "correct the expression in " + hold.AnnotationBusyWhen + "; until then the application is not asked"
	case says(hold.AnnotationBusyWhen + " fails on that"):
		return "the application answers, but the expression does not fit its reply: make " + hold.AnnotationBusyWhen + " check status, and has() for a field that may be missing"
	case says("if Jupyter needs a token"):
		return "Jupyter refuses the probe: set " + hold.AnnotationBusyProbe + " to jupyter?token=TOKEN, which anyone who may read the pod can see"
	case says("if Jupyter has a base_url"):
		return "Jupyter's API is not at that path: give its port and base_url in " + hold.AnnotationBusyProbe + ", as in jupyter:8888/BASE"
	case says("answered more than"):
		return "the reply arrives, but is too large: make it smaller, and see " + logs
	case says("did not answer the JSON we expect", "is not a tracker", "answered without", "answered HTTP", "malformed HTTP"):
		if strings.HasPrefix(cause, "busy probe") && preset != "" {
			return "something answers, but not as " + preset + " does: give its port and base path in " + hold.AnnotationBusyProbe + ", as in " + preset + ":PORT/BASE, then " + logs
		}
		if strings.HasPrefix(cause, "busy probe") {
			return `something answers, but not with HTTP 200 and {"busy": true} or {"busy": false}: check the port and path in ` + hold.AnnotationBusyProbe +
				", or judge another reply with " + hold.AnnotationBusyWhen + ", then " + logs
		}
		return "something answers, but not as a tracker does: check that no other program has its port, which " + hold.AnnotationTrackerPort + " names for a sidecar, then " + logs
	case says("the pod has no tracker"):
		return e.addTracker()
	case says("has no running pod on node"):
		return "check the tolerations and events in " + e.kubectl("describe", object{"DaemonSet", e.operatorNamespace, hold.NodeTrackerName})
	case says("no container declares port"):
		return "declare that port on a container, in the pod's template"
	case says("tls:", "x509:"):
		return "the connection is made, but a certificate is refused: see " + logs
	case says("connection refused"):
		return "check that it listens on that port of the pod's IP, and not only on loopback, then " + logs
	}
	return "check that no NetworkPolicy keeps the operator out, then " + logs
}

func (e *exam) addTracker() string {
	return "add the " + hold.SidecarName + " sidecar, or install the node tracker: " + e.installWith("node-tracker", "nodeTracker.enabled=true")
}
