package doctor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

type text = map[string]string

// healthy is a sound installation, with one pod that the node tracker covers.
func healthy() *facts {
	f := &facts{now: time.Now(), operatorNamespace: "holdfast-system"}
	f.namespace.found = &corev1.Namespace{}
	f.operator.found = &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(2))}, Status: appsv1.DeploymentStatus{ReadyReplicas: 2}}
	f.lease.found = &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("a"), RenewTime: &metav1.MicroTime{Time: f.now}}}
	f.config.found = &corev1.ConfigMap{Data: text{"config.yaml": ""}}
	f.webhook.found = &admissionv1.ValidatingWebhookConfiguration{Webhooks: []admissionv1.ValidatingWebhook{{
		Name:         deletionWebhook,
		ClientConfig: admissionv1.WebhookClientConfig{CABundle: []byte("ca"), Service: &admissionv1.ServiceReference{Path: new("/eviction/token")}},
	}}}
	f.endpoints = &discoveryv1.EndpointSliceList{Items: []discoveryv1.EndpointSlice{{Endpoints: []discoveryv1.Endpoint{{}}}}}
	f.nodeTracker.found = &appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 1, NumberReady: 1}}
	pod := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "dev", UID: "u", Labels: text{hold.LabelProtect: "true", hold.LabelPodUID: "u"},
			Annotations:     text{hold.AnnotationReport: "{}", hold.AnnotationVisits: "[]"},
			OwnerReferences: []metav1.OwnerReference{{UID: "owner", Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: "a"},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	f.pods.Items, f.trackerPods = []corev1.Pod{pod}, &corev1.PodList{Items: []corev1.Pod{*pod.DeepCopy()}}
	return f
}

func only(labels, annotations text) []metav1.PartialObjectMetadata {
	return []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: annotations}}}
}

func addSet(f *facts, protect string, strategy appsv1.StatefulSetUpdateStrategyType, annotations text) {
	set := appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Labels: text{hold.LabelProtect: protect}, Annotations: annotations}}
	set.Spec.UpdateStrategy.Type = strategy
	f.sets.Items = append(f.sets.Items, set)
}

func addProvider(f *facts, url string, ready metav1.ConditionStatus) {
	f.providers.Items = append(f.providers.Items, v1alpha1.Provider{
		Spec:   v1alpha1.ProviderSpec{URL: url},
		Status: v1alpha1.ProviderStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: ready}}},
	})
}

func TestEachMistakeGivesOneFindingWithAFix(t *testing.T) {
	assert.Empty(t, examine(healthy()))

	optedIn := metav1.ObjectMeta{Labels: text{hold.LabelProtect: "true"}}
	budget := policyv1.PodDisruptionBudget{Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}
	for _, c := range []struct {
		severity severity
		check    string
		mistake  func(*facts, *corev1.Pod)
	}{
		{failure, "OperatorNotInstalled", func(f *facts, _ *corev1.Pod) {
			f.operator, f.lease.found = lookup[appsv1.Deployment]{missing: true}, nil
		}},
		{failure, "ProviderNotReady", func(f *facts, _ *corev1.Pod) {
			addProvider(f, "https://local.holdfast-system.svc:8443", metav1.ConditionFalse)
		}},
		{warning, "APIServerUnset", func(f *facts, _ *corev1.Pod) {
			addProvider(f, "https://ec2.example.com", metav1.ConditionTrue)
			addProvider(f, "http://[::1]:8090", metav1.ConditionTrue)
		}},
		{failure, "AgentPolicyMissing", func(f *facts, _ *corev1.Pod) { f.agentBinding.missing = true }},
		{failure, "AgentPolicyMissing", func(f *facts, _ *corev1.Pod) { f.agentPolicy.missing, f.agentBinding.missing = true, true }},
		{warning, "OperatorNotInstalled", func(f *facts, _ *corev1.Pod) { f.operator = lookup[appsv1.Deployment]{missing: true} }},
		{failure, "OperatorNotReady", func(f *facts, _ *corev1.Pod) { f.operator.found.Spec.Replicas, f.lease.found = new(int32(0)), nil }},
		{failure, "NoLeader", func(f *facts, _ *corev1.Pod) { f.lease = lookup[coordinationv1.Lease]{missing: true} }},
		{failure, "NoLeader", func(f *facts, _ *corev1.Pod) {
			f.lease.found.Spec.HolderIdentity, f.now = new(""), f.now.Add(time.Minute)
		}},
		{warning, "OperatorNotReady", func(f *facts, _ *corev1.Pod) { f.operator.found.Spec.Replicas = new(int32(0)) }},
		{warning, "WebhookUnreachable", func(f *facts, _ *corev1.Pod) { f.reach = liveness.Silent }},
		{failure, "WebhookUnreachable", func(f *facts, _ *corev1.Pod) {
			f.reach, f.config.found.Data["config.yaml"] = liveness.Silent, "holds: {enforcement: webhook}"
		}},
		{failure, "OperatorNotReady", func(f *facts, _ *corev1.Pod) { f.reach, f.operator.found.Status.ReadyReplicas = liveness.Silent, 0 }},
		{warning, "StaysReleased", func(_ *facts, p *corev1.Pod) { p.Spec.NodeName, p.Annotations[hold.AnnotationRelease] = "b", "true" }},
		{warning, "UnknownKey", func(_ *facts, p *corev1.Pod) { p.Annotations["holdfast.dev/keep-forever"] = "true" }},
		{warning, "UnknownKey", func(_ *facts, p *corev1.Pod) { p.Labels["holdfast.dev/enabled"] = "true" }},
		{warning, "UnknownKey", func(f *facts, _ *corev1.Pod) {
			f.cronJobs.Items = make([]batchv1.CronJob, 1)
			f.cronJobs.Items[0].Spec.JobTemplate.Spec.Template.Labels = text{"holdfast.dev/enabled": "true"}
		}},
		{warning, "UnknownKey", func(f *facts, p *corev1.Pod) {
			p.Annotations["holdfast.dev/x"], f.deployments.Items = "", make([]appsv1.Deployment, 1)
			f.deployments.Items[0].Spec.Template.Annotations = p.Annotations
		}},
		{warning, "MisspeltKey", func(_ *facts, p *corev1.Pod) { p.Annotations["holdfast.dev/maxhold"] = "1h" }},
		{warning, "MisspeltKey", func(_ *facts, p *corev1.Pod) { p.Labels[hold.AnnotationMaxHold] = "1h" }},
		{warning, "MisspeltKey", func(f *facts, _ *corev1.Pod) {
			f.jobs.Items = []batchv1.Job{{ObjectMeta: metav1.ObjectMeta{Annotations: text{hold.AnnotationIdleTimeout: "1h"}}}}
		}},
		{warning, "MisspeltKey", func(f *facts, _ *corev1.Pod) {
			f.machines.Items = []v1alpha1.Machine{{ObjectMeta: metav1.ObjectMeta{Annotations: text{"holdfast.dev/exmpt": "true"}}}}
		}},
		{failure, "InvalidSettings", func(f *facts, _ *corev1.Pod) { f.config.found.Data = text{"config.yml": ""} }},
		{failure, "NodeTrackerNotReady", func(f *facts, _ *corev1.Pod) { f.nodeTracker.found.Status.NumberReady = 0 }},
		{warning, "MisspeltKey", func(_ *facts, p *corev1.Pod) { p.Annotations["holdfast.dev/exmpt"] = "true" }},
		{warning, "MisspeltKey", func(_ *facts, p *corev1.Pod) { p.Labels["holdfst.dev/protect"] = "true" }},
		{failure, "InvalidLabel", func(f *facts, _ *corev1.Pod) {
			f.sets.Items = []appsv1.StatefulSet{{ObjectMeta: metav1.ObjectMeta{Labels: text{hold.LabelProtect: "yes"}}}}
		}},
		{failure, "InvalidLabel", func(f *facts, _ *corev1.Pod) { f.namespaces = only(text{hold.LabelProtect: "yes"}, nil) }},
		{failure, "InvalidOptions", func(f *facts, _ *corev1.Pod) { f.namespaces = only(nil, text{hold.AnnotationWork: "knitting"}) }},
		{failure, "InvalidOptions", func(f *facts, _ *corev1.Pod) { f.nodes = only(nil, text{hold.AnnotationHoldUntil: "soon"}) }},
		{failure, "InvalidOptions", func(f *facts, _ *corev1.Pod) { addSet(f, "true", "OnDelete", text{hold.AnnotationRolloutPaused: "ja"}) }},
		{warning, "MisspeltKey", func(f *facts, _ *corev1.Pod) {
			addSet(f, "all", "RollingUpdate", text{hold.AnnotationRolloutPaused: "true"})
		}},
		{warning, "MisspeltKey", func(f *facts, _ *corev1.Pod) { f.nodes = only(optedIn.Labels, nil) }},
		{warning, "MisspeltKey", func(_ *facts, p *corev1.Pod) { p.Annotations["holdfast.dev/holduntil"] = "" }},
		{warning, "PermissionMissing", func(f *facts, _ *corev1.Pod) { f.denied = optionalRights[:1] }},
		{warning, "DeletionWebhookMissing", func(f *facts, _ *corev1.Pod) { f.webhook.found.Webhooks[0].Name = "" }},
		{failure, "DeletionWebhookMissing", func(f *facts, p *corev1.Pod) {
			f.webhook.found.Webhooks[0].Name, p.Labels[hold.LabelProtect] = "", "all"
		}},
		{warning, "WebhookUnreachable", func(f *facts, p *corev1.Pod) { f.reach, p.Labels[hold.LabelProtect] = liveness.Silent, "all" }},
		{failure, "WebhookMissing", func(f *facts, p *corev1.Pod) {
			f.webhook.found, f.webhook.missing, p.Labels[hold.LabelProtect] = nil, true, "all"
		}},
		{failure, "LabelNotOnTemplate", func(f *facts, _ *corev1.Pod) { f.cronJobs.Items = []batchv1.CronJob{{ObjectMeta: optedIn}} }},
		{warning, "TerminationOverdue", func(f *facts, _ *corev1.Pod) {
			for _, grace := range []v1alpha1.Duration{"15m", "58m"} {
				f.machines.Items = append(f.machines.Items, v1alpha1.Machine{
					ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: f.now.Add(-time.Hour)}},
					Spec:       v1alpha1.MachineSpec{TerminationGracePeriod: grace},
				})
			}
		}},
		{failure, "OperatorNotReady", func(f *facts, _ *corev1.Pod) { f.operator.found.Status.ReadyReplicas = 0 }},
		{warning, "OperatorNotReady", func(f *facts, _ *corev1.Pod) { f.operator.found.Status.ReadyReplicas = 1 }},
		{failure, "NoLeader", func(f *facts, _ *corev1.Pod) { f.now = f.now.Add(time.Hour) }},
		{failure, "InvalidSettings", func(f *facts, _ *corev1.Pod) { f.config.found.Data["config.yaml"] = "hold: {}" }},
		{warning, "HoldsOff", func(f *facts, _ *corev1.Pod) { f.config.found.Data["config.yaml"] = "features: {holds: false}" }},
		{warning, "WebhookMissing", func(f *facts, _ *corev1.Pod) { f.webhook.found, f.webhook.missing = nil, true }},
		{warning, "WebhookWithoutCA", func(f *facts, _ *corev1.Pod) { f.webhook.found.Webhooks[0].ClientConfig.CABundle = nil }},
		{warning, "WebhookWithoutToken", func(f *facts, _ *corev1.Pod) {
			f.webhook.found.Webhooks[0].ClientConfig.Service.Path = new("/eviction")
		}},
		{failure, "WebhookUnreachable", func(f *facts, _ *corev1.Pod) {
			f.endpoints.Items, f.config.found.Data["config.yaml"] = nil, "holds: {enforcement: webhook}"
		}},
		{failure, "NodeTrackerForbidden", func(f *facts, _ *corev1.Pod) { f.namespace.found.Labels = text{podSecurityLabel: "baseline"} }},
		{warning, "NodeTrackerNotReady", func(f *facts, _ *corev1.Pod) { f.nodeTracker.found.Status.DesiredNumberScheduled = 2 }},
		{failure, "InvalidLabel", func(_ *facts, p *corev1.Pod) { p.Labels = text{hold.LabelProtect: "yes"} }},
		{failure, "InvalidOptions", func(_ *facts, p *corev1.Pod) { p.Annotations[hold.AnnotationTrackerPort] = "http" }},
		{failure, "MisspeltKey", func(_ *facts, p *corev1.Pod) { p.Labels = text{"holdfast.io/protect": "true"} }},
		{failure, "MisspeltKey", func(_ *facts, p *corev1.Pod) { p.Labels, p.Annotations = nil, optedIn.Labels }},
		{warning, "MisspeltKey", func(_ *facts, p *corev1.Pod) { p.Annotations["holdfast.dev/idleTimeout"] = "1h" }},
		{failure, "LabelNotOnTemplate", func(f *facts, _ *corev1.Pod) { f.jobs.Items = []batchv1.Job{{ObjectMeta: optedIn}} }},
		{warning, "RollingUpdate", func(f *facts, _ *corev1.Pod) { f.sets.Items = []appsv1.StatefulSet{{ObjectMeta: optedIn}} }},
		{warning, "LabelOnlyInTemplate", func(f *facts, _ *corev1.Pod) {
			f.sets.Items = []appsv1.StatefulSet{{Spec: appsv1.StatefulSetSpec{
				UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: "OnDelete"}, Template: corev1.PodTemplateSpec{ObjectMeta: optedIn},
			}}}
		}},
		{failure, "NoTracker", func(_ *facts, p *corev1.Pod) { p.Spec.NodeName = "b" }},
		{failure, "NoTracker", func(f *facts, p *corev1.Pod) {
			f.nodeTracker, f.pods.Items = lookup[appsv1.DaemonSet]{missing: true}, []corev1.Pod{*p, *p}
		}},
		{failure, "TrackerUnreachable", func(_ *facts, p *corev1.Pod) { p.Status.Conditions[0].Type = hold.ConditionUnreachable }},
		{failure, "NotEnrolled", func(_ *facts, p *corev1.Pod) { delete(p.Labels, hold.LabelPodUID) }},
		{warning, "OverlappingBudget", func(f *facts, p *corev1.Pod) { f.budgets.Items = append(f.budgets.Items, budget, *hold.Budget(p, 0)) }},
		{failure, "OverlappingBudget", func(f *facts, _ *corev1.Pod) { f.budgets.Items = append(f.budgets.Items, budget, budget) }},
		{failure, "LoginProtectorRunning", func(f *facts, _ *corev1.Pod) {
			d := appsv1.Deployment{Status: appsv1.DeploymentStatus{Replicas: 1}}
			d.Spec.Template.Spec.Containers = []corev1.Container{{Image: "example.com/login-protector:0.3"}}
			f.deployments.Items = []appsv1.Deployment{d}
		}},
	} {
		f := healthy()
		c.mistake(f, &f.pods.Items[0])
		if found := examine(f); assert.Len(t, found, 1, c.check) {
			assert.Equal(t, c.check, found[0].Check)
			assert.Equal(t, c.severity, found[0].Severity, c.check)
			assert.NotEmpty(t, found[0].Fix, c.check)
		}
	}
}

func TestOurResourcesAreJudgedByTheirConditions(t *testing.T) {
	ready := func(status metav1.ConditionStatus, reason string) metav1.Condition {
		return metav1.Condition{Type: v1alpha1.ConditionReady, Status: status, Reason: reason}
	}
	open := metav1.Condition{Type: v1alpha1.ConditionBreakerOpen, Status: metav1.ConditionTrue}
	const warnings = "warning PolicyNotReady, warning ProviderNotReady, warning MirrorNotReady, warning SignalNotReady"
	for name, c := range map[string]struct {
		generation int64
		conditions []metav1.Condition
		want       string
	}{
		"ready":        {0, []metav1.Condition{ready("True", "Fine")}, ""},
		"new":          {0, nil, warnings},
		"edited":       {1, []metav1.Condition{ready("False", "Broken")}, warnings},
		"starting":     {0, []metav1.Condition{ready("False", "Starting")}, warnings},
		"switched off": {0, []metav1.Condition{ready("False", "Disabled")}, warnings},
		"broken":       {0, []metav1.Condition{ready("False", "Broken"), open}, strings.ReplaceAll(warnings, "warning", "error")},
		"breaker":      {0, []metav1.Condition{ready("True", "Fine"), open}, "warning BreakerOpen, warning BreakerOpen, warning BreakerOpen"},
		"warning":      {0, []metav1.Condition{ready("True", "Fine"), {Type: v1alpha1.ConditionWarning, Status: "True"}}, "warning PolicyWarning, warning SignalWarning"},
	} {
		f, meta := healthy(), metav1.ObjectMeta{Generation: c.generation}
		f.policies.Items = []v1alpha1.HeartbeatPolicy{{ObjectMeta: meta, Status: v1alpha1.HeartbeatPolicyStatus{Conditions: c.conditions}}}
		f.mirrors.Items = []v1alpha1.StateMirror{{ObjectMeta: meta, Status: v1alpha1.StateMirrorStatus{Conditions: c.conditions}}}
		f.signals.Items = []v1alpha1.Signal{{ObjectMeta: meta, Status: v1alpha1.SignalStatus{Conditions: c.conditions}}}
		f.providers.Items = []v1alpha1.Provider{{
			ObjectMeta: meta, Spec: v1alpha1.ProviderSpec{URL: "http://localhost:8090"}, Status: v1alpha1.ProviderStatus{Conditions: c.conditions},
		}}
		var got []string
		for _, found := range examine(f) {
			got = append(got, string(found.Severity)+" "+found.Check)
		}
		assert.Equal(t, c.want, strings.Join(got, ", "), name)
	}
}

func TestWhatIsNoMistakeGivesNoFinding(t *testing.T) {
	budget := policyv1.PodDisruptionBudget{Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}
	for name, edit := range map[string]func(*facts, *corev1.Pod){
		"nothing may be read": func(f *facts, p *corev1.Pod) { *f = facts{pods: corev1.PodList{Items: []corev1.Pod{*p}}} },
		"labels on parents": func(f *facts, _ *corev1.Pod) {
			f.namespaces = only(text{hold.LabelProtect: "all"}, text{hold.AnnotationWork: "cpu"})
			f.deployments.Items = []appsv1.Deployment{{ObjectMeta: f.namespaces[0].ObjectMeta}}
			f.daemonSets.Items = []appsv1.DaemonSet{{ObjectMeta: f.namespaces[0].ObjectMeta}}
			addSet(f, "all", "RollingUpdate", nil)
			addSet(f, "true", "OnDelete", text{hold.AnnotationRolloutGroup: "db"})
		},
		"a Node held by hand": func(f *facts, _ *corev1.Pod) {
			f.nodes = only(nil, text{hold.AnnotationHoldUntil: "2030-01-01T00:00:00Z", hold.AnnotationHoldReason: "x", hold.Prefix + "machine": "a/b"})
		},
		"a slow clock":       func(f *facts, _ *corev1.Pod) { f.now = f.now.Add(20 * time.Second) },
		"someone else's key": func(_ *facts, p *corev1.Pod) { p.Labels["example.com/protect"] = "true" },
		"other features' keys": func(_ *facts, p *corev1.Pod) {
			for name := range strings.FieldsSeq("exempt marked-for-deletion first-heartbeat-timeout operation restoring restored-from inherited") {
				p.Annotations[hold.Prefix+name] = "1"
			}
		},
		"no leader election": func(f *facts, _ *corev1.Pod) {
			f.lease = lookup[coordinationv1.Lease]{missing: true}
			f.operator.found.Spec.Template.Spec.Containers = []corev1.Container{{Args: []string{"--leader-elect=false"}}}
		},
		"a finished pod":      func(_ *facts, p *corev1.Pod) { p.Spec.NodeName, p.Status.Phase = "b", corev1.PodSucceeded },
		"an unscheduled pod":  func(_ *facts, p *corev1.Pod) { p.Spec.NodeName = "" },
		"a pod released once": func(_ *facts, p *corev1.Pod) { p.Annotations[hold.AnnotationRelease] = hold.ReleaseOnce },
		"a busy probe": func(_ *facts, p *corev1.Pod) {
			p.Spec.NodeName, p.Annotations[hold.AnnotationBusyProbe] = "b", "80/busy"
		},
		"an orphan with its set's busy probe": func(_ *facts, p *corev1.Pod) {
			delete(p.Labels, hold.LabelProtect)
			p.Spec.NodeName, p.Annotations[hold.Prefix+"inherited"] = "b", `{"holdfast.dev/busy-probe": "80/busy"}`
		},
		"a pod just created": func(f *facts, p *corev1.Pod) { p.UID, p.CreationTimestamp.Time = "new", f.now },
		"a budget elsewhere": func(f *facts, p *corev1.Pod) { p.Namespace, f.budgets.Items = "team", append(f.budgets.Items, budget) },
		"a budget, by webhook": func(f *facts, _ *corev1.Pod) {
			f.config.found.Data["config.yaml"], f.budgets.Items = "holds: {enforcement: webhook}", append(f.budgets.Items, budget)
		},
	} {
		f := healthy()
		edit(f, &f.pods.Items[0])
		assert.Empty(t, examine(f), name)
	}
}

func TestFixNamesTheLogOfWhatDoesNotAnswer(t *testing.T) {
	for want, edit := range map[string]func(*corev1.Pod){
		"kubectl logs daemonset/holdfast-tracker -n holdfast-system": func(*corev1.Pod) {},
		"kubectl logs pod/dev": func(p *corev1.Pod) { p.Annotations[hold.AnnotationBusyProbe] = "80/busy" },
		"kubectl logs pod/dev -c holdfast-tracker": func(p *corev1.Pod) {
			p.Spec.ShareProcessNamespace, p.Spec.Containers = new(true), []corev1.Container{{Name: hold.SidecarName}}
		},
	} {
		f := healthy()
		f.pods.Items[0].Status.Conditions[0].Type = hold.ConditionUnreachable
		edit(&f.pods.Items[0])
		if found := examine(f); assert.Len(t, found, 1, want) {
			assert.Regexp(t, "then "+want+"$", found[0].Fix)
		}
	}
}

func TestFixesSuitHowHoldfastWasInstalled(t *testing.T) {
	fix := func(namespace, release string) string {
		f := healthy()
		f.operatorNamespace, f.operator.found.Annotations = namespace, text{helmReleaseName: release}
		f.nodeTracker = lookup[appsv1.DaemonSet]{missing: true}
		return examine(f)[0].Fix
	}
	assert.Regexp(t, ": helm upgrade guard CHART -n ops --reuse-values --set nodeTracker.enabled=true$", fix("ops", "guard"))
	assert.Regexp(t, "nodeTracker.enabled=true or a release's install.yaml, or in a checkout run kubectl apply -k config/node-tracker$", fix("holdfast-system", ""))
	assert.NotContains(t, fix("ops", ""), "apply -k")
}

func TestPingGoesWhereALimitedInstallHasItsWebhook(t *testing.T) {
	f := healthy()
	assert.Empty(t, f.selectedNamespace())
	f.webhook.found.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"kube-system"}},
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{"team"}},
	}}
	assert.Equal(t, "team", f.selectedNamespace())
}

func TestReportPutsErrorsFirstAndCounts(t *testing.T) {
	printed := func(f *facts) string {
		var out strings.Builder
		report{Items: examine(f)}.print(&out)
		return out.String()
	}
	f := healthy()
	assert.Equal(t, "No problems found.\n", printed(f))

	f.unread = []finding{{skipped, "Forbidden", object{Kind: "Job", Namespace: "team"}, "unread", "ask"}}
	f.operator.found.Status.ReadyReplicas, f.pods.Items[0].Spec.NodeName = 1, "b"
	f.pods.Items = slices.Repeat(f.pods.Items, 3)
	assert.Regexp(t, `^error: pod/dev: .*\(also in 2 other pods of the same workload\)
  fix: .*
warning: deployment/holdfast in holdfast-system: 1 of 2 replicas are ready
  fix: .*
skipped: job in team: unread
  fix: ask

1 error, 1 warning, 1 skipped
$`, printed(f))
}

func TestRightsAreReviewedWhereALimitedInstallHasThem(t *testing.T) {
	for args, want := range map[string]string{"run": "", "run --watch-namespaces=a,b": "a", "--watch-namespaces a": "a", "--watch-namespaces= --config x": ""} {
		var d appsv1.Deployment
		d.Spec.Template.Spec.Containers = []corev1.Container{{Args: strings.Fields(args)}}
		assert.Equal(t, want, firstWatchedNamespace(&d), args)
	}
}
