package podview

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// The kinds of Source that package hold has no name for.
const (
	KindPod  = "Pod"
	KindNode = "Node"
)

// Source is an object whose label or annotations apply to a pod. The zero value is one that is not known.
type Source struct{ Kind, Namespace, Name string }

// SourceOf returns pod itself, or its parent of that kind.
func SourceOf(pod *corev1.Pod, kind string) Source {
	switch kind {
	case "":
		return Source{}
	case KindPod:
		return Source{kind, pod.Namespace, pod.Name}
	case KindNode:
		return Source{Kind: kind, Name: pod.Spec.NodeName}
	case hold.KindNamespace:
		return Source{Kind: kind, Name: pod.Namespace}
	}
	return Source{kind, pod.Namespace, hold.WorkloadOf(pod).Name}
}

// String returns the name as kubectl takes it, or "" for the zero value.
func (s Source) String() string {
	if s.Kind == "" {
		return ""
	}
	return hold.Workload{Kind: s.Kind, Name: s.Name}.String()
}

// Args returns the arguments of a command that applies verb to the object.
func (s Source) Args(verb string, more ...string) []string {
	args := []string{verb, s.String()}
	if s.Namespace != "" {
		args = append(args, "-n", s.Namespace)
	}
	return append(args, more...)
}

// Viewer holds what a pod's state depends on beside the pod.
type Viewer struct {
	Settings settings.Settings
	parents  map[Source]*metav1.ObjectMeta
	unread   map[string]bool
}

// New returns a Viewer that knows no parent yet.
func New(s settings.Settings) Viewer {
	return Viewer{Settings: s, parents: map[Source]*metav1.ObjectMeta{}, unread: map[string]bool{}}
}

// Add makes a workload, a Namespace or a Node known, whether or not it has opted in.
func (v Viewer) Add(kind string, parent *metav1.ObjectMeta) {
	v.parents[Source{kind, parent.Namespace, parent.Name}] = parent
}

// SetUnread records that the user may not read a kind of parent.
func (v Viewer) SetUnread(kind string) { v.unread[kind] = true }

// Unread reports whether the user may not read a kind of parent.
func (v Viewer) Unread(kind string) bool { return v.unread[kind] }

// OptedInNamespaces returns those that have opted in, or have a workload that has. They are not complete if a kind is unread.
func (v Viewer) OptedInNamespaces() (namespaces []string, complete bool) {
	for source, parent := range v.parents {
		if protection, _ := hold.ProtectionOf(source.Kind, parent.Labels); protection.On() && source.Kind != KindNode {
			namespaces = append(namespaces, cmp.Or(source.Namespace, source.Name))
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces), len(v.unread) == 0
}

// Membership applies the labels that are known. For a workload that is not, it goes by the copy of its
// label and options that the operator keeps on the pod.
func (v Viewer) Membership(pod *corev1.Pod) hold.Membership {
	return hold.MembershipOf(pod, hold.Parents{
		Workload:  v.parents[SourceOf(pod, hold.WorkloadOf(pod).Kind)],
		Namespace: v.parents[SourceOf(pod, hold.KindNamespace)],
		Node:      v.parents[SourceOf(pod, KindNode)],
	})
}

// Options returns what is asked for pod.
func (v Viewer) Options(pod *corev1.Pod) hold.Options {
	return hold.OptionsFor(pod, v.Membership(pod), v.Settings)
}

// MayMisjudge reports whether pod could have opted in or out through a parent that the user may not read.
func (v Viewer) MayMisjudge(pod *corev1.Pod) bool {
	return !hold.Enrolled(pod) && len(v.unreadLabels(pod, v.Membership(pod))) > 0
}

// unreadLabels returns the kinds of parent that the user may not read, and whose label would win.
func (v Viewer) unreadLabels(pod *corev1.Pod, m hold.Membership) (kinds []string) {
	if workload := hold.WorkloadOf(pod).Kind; v.unread[workload] && (m.Protection == "" || m.From == hold.KindNamespace) {
		kinds = append(kinds, workload)
	}
	if v.unread[hold.KindNamespace] && m.Protection == "" {
		kinds = append(kinds, hold.KindNamespace)
	}
	return kinds
}

func (v Viewer) unreadClause(pod *corev1.Pod, m hold.Membership) string {
	return "its " + strings.Join(v.unreadLabels(pod, m), " or ") + ", which you may not read"
}

func (v Viewer) whyNotOptedIn(pod *corev1.Pod, m hold.Membership) string {
	text := "neither the pod nor its Namespace has the label " + hold.LabelProtect
	unread := len(v.unreadLabels(pod, m)) > 0
	switch workload := hold.WorkloadOf(pod).Kind; {
	case m.Protection == hold.ProtectNothing:
		text = cmp.Or(SourceOf(pod, m.From).String(), "its former workload") + " has the label " + hold.LabelProtect + "=false"
	case unread:
		text = "the pod does not have the label " + hold.LabelProtect
	case workload != "":
		text = "neither the pod, its " + workload + " nor its Namespace has the label " + hold.LabelProtect
	}
	if unread {
		text += ", and the operator has not enrolled it through " + v.unreadClause(pod, m)
	}
	return text
}

// LabelTarget returns where to put the label so that it decides for pod, and for its replacements if it can.
func (v Viewer) LabelTarget(pod *corev1.Pod) Source {
	if workload := hold.WorkloadOf(pod).Kind; workload != "" && v.Membership(pod).From != KindPod {
		return SourceOf(pod, workload)
	}
	return SourceOf(pod, KindPod)
}

// Guarded says where an opted-in pod's label is, and what waits while the pod is held.
func (p Pod) Guarded() string {
	label := "the label " + hold.LabelProtect + "=" + string(p.Protect) + " on " + cmp.Or(p.ProtectFrom, "its former workload")
	switch p.Protect {
	case hold.ProtectAll:
		return label + " guards against evictions, rollouts, scale-downs and deletes"
	case hold.ProtectEvictions:
		return label + " guards against evictions only, so a delete, a scale-down or a rollout by Kubernetes does not wait"
	}
	return "no label that you may read opts it in, so whether deletes are guarded is not known"
}
