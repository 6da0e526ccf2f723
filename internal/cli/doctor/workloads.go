package doctor

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/rollout"
)

func (e *exam) checkWorkloads() {
	for i := range e.sets.Items {
		e.checkSet(&e.sets.Items[i])
	}
	for _, w := range e.deployments.Items {
		e.checkWorkload(hold.KindDeployment, &w, &w.Spec.Template)
		e.checkLoginProtector(&w)
	}
	for _, w := range e.daemonSets.Items {
		e.checkWorkload(hold.KindDaemonSet, &w, &w.Spec.Template)
	}
	for _, w := range e.jobs.Items {
		e.checkTemplated("Job", &w, &w.Spec.Template)
	}
	for _, w := range e.cronJobs.Items {
		e.checkTemplated("CronJob", &w, &w.Spec.JobTemplate.Spec.Template)
	}
}

// checkTemplated checks a workload that can opt in only through its pod template.
func (e *exam) checkTemplated(kind string, w metav1.Object, template *corev1.PodTemplateSpec) {
	o := object{kind, w.GetNamespace(), w.GetName()}
	e.checkKeys(o, w)
	e.checkTemplateKeys(o, template)
	_, inTemplate := template.Labels[hold.LabelProtect]
	if on, err := hold.OptedIn(w); (on || err != nil) && !inTemplate {
		fix := "move the label to the pod template's metadata.labels, which replaces the pods"
		if kind == "Job" {
			fix = "label its running pods, and put the label in the pod template of the next Job"
		}
		e.add(failure, "LabelNotOnTemplate", o, "the label "+hold.LabelProtect+" is on the "+kind+" itself, where it protects no pod", fix)
	}
}

// checkWorkload checks a workload that passes its label and annotations on to its pods.
func (e *exam) checkWorkload(kind string, w metav1.Object, template *corev1.PodTemplateSpec) (object, hold.Protection) {
	o := object{kind, w.GetNamespace(), w.GetName()}
	e.checkKeys(o, w)
	e.checkTemplateKeys(o, template)
	return o, e.checkLabel(o, w)
}

func (e *exam) checkLabel(o object, meta metav1.Object) hold.Protection {
	protection, err := hold.ProtectionOf(o.Kind, meta.GetLabels())
	if err != nil {
		e.add(failure, hold.ReasonInvalidLabel, o, err.Error(), e.label(o, hold.ProtectEvictions))
	}
	return protection
}

func (e *exam) label(o object, value hold.Protection) string {
	return e.kubectl("label", o, "--overwrite", hold.LabelProtect+"="+string(value))
}

func (e *exam) checkSet(set *appsv1.StatefulSet) {
	o, own := e.checkWorkload(hold.KindStatefulSet, set, &set.Spec.Template)
	inTemplate, _ := hold.ProtectionOf("", set.Spec.Template.Labels) // A bad value is reported on the pods.
	onDelete := set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	switch {
	case onDelete && inTemplate.On() && !own.On():
		e.add(warning, "LabelOnlyInTemplate", o, "only the pod template has the label "+hold.LabelProtect+", so nothing rolls this OnDelete set, and older pods are not protected", e.label(o, inTemplate))
	case !onDelete && cmp.Or(inTemplate, own) == hold.ProtectEvictions:
		guard, roll := e.label(o, hold.ProtectAll), e.kubectl("patch", o, "-p", `{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}`)
		if inTemplate != "" {
			guard = `change the label in its pod template to "all"`
		}
		if !own.On() {
			roll += " && " + e.label(o, hold.ProtectEvictions)
		}
		e.add(warning, "RollingUpdate", o, "its update strategy is RollingUpdate, which replaces pods even while they are held, unless "+hold.LabelProtect+` is "all"`,
			guard+", or let holdfast roll it: "+roll)
	}
	if rollout.Rolled(set) {
		for _, problem := range rollout.OptionsOf(set).Problems {
			e.add(failure, hold.ReasonInvalidOptions, o, problem, "correct or remove it: "+e.kubectl("edit", o))
		}
	}
}

func (e *exam) checkNamespaces() {
	for i := range e.namespaces {
		o := object{Kind: hold.KindNamespace, Name: e.namespaces[i].Name}
		e.checkKeys(o, &e.namespaces[i])
		e.checkLabel(o, &e.namespaces[i])
	}
}

func (e *exam) checkNodes() {
	for i := range e.nodes {
		o := object{Kind: podview.KindNode, Name: e.nodes[i].Name}
		e.checkKeys(o, &e.nodes[i])
		if _, err := hold.ReadManualHold(e.nodes[i].Annotations); err != nil {
			e.add(failure, hold.ReasonInvalidOptions, o, err.Error(), e.run.Holdfast("hold", o.ref(), "--for", "1h")+", or "+e.run.Holdfast("release", o.ref()))
		}
	}
}

func (e *exam) checkLoginProtector(d *appsv1.Deployment) {
	if d.Status.Replicas > 0 && slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		name := c.Image[strings.LastIndex(c.Image, "/")+1:]
		return name == "login-protector" || strings.HasPrefix(name, "login-protector:") || strings.HasPrefix(name, "login-protector@")
	}) {
		o := object{"Deployment", d.Namespace, d.Name}
		e.add(failure, "LoginProtectorRunning", o, "login-protector is still running, so a pod in use gets two budgets and two controllers roll its set", e.kubectl("scale", o, "--replicas=0"))
	}
}
