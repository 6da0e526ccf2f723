package hold

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
)

// SetInherited notes on a pod the label and options of its workload, so that they outlast it: an owner is
// deleted before its pods, or instead of them with `kubectl delete --cascade=orphan`. The zero Membership
// removes the note.
func SetInherited(patch *podstatus.Patch, pod *corev1.Pod, m Membership) {
	if m.Orphan {
		return
	}
	if m.Workload == nil || !Configures(m.Workload) {
		patch.Annotation(annotationInherited, nil)
		return
	}
	options := map[string]string{}
	if protection, _ := ProtectionOf(WorkloadOf(pod).Kind, m.Workload.Labels); protection != ProtectEvictions {
		options[LabelProtect] = string(protection)
	}
	for _, key := range inheritable {
		if value, found := m.Workload.Annotations[key]; found && len(value) <= maxOptionBytes {
			if options[key] = value; !fits(encodeJSON(options)) {
				delete(options, key)
			}
		}
	}
	patch.Annotation(annotationInherited, encodeJSON(options))
}

// readInherited ignores a note that came with a copy of another pod's manifest. A note that does not give
// the label stands for "true".
func readInherited(pod *corev1.Pod) (Protection, map[string]string) {
	if _, found := pod.Annotations[annotationInherited]; !found || !Enrolled(pod) {
		return "", nil
	}
	options := readJSON[map[string]string](pod, annotationInherited)
	if _, found := options[LabelProtect]; options != nil && !found {
		return ProtectEvictions, options
	}
	protection, _ := ProtectionOf("", options)
	return protection, options
}
