package doctor

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

const (
	// operatorName names the Deployment, the Lease and the webhook configuration.
	operatorName   = apiclient.InstallName
	webhookService = "holdfast-webhook"
	// agentPolicyName names the admission policy and its binding.
	agentPolicyName = "holdfast-agent"
)

// lookup is the result of reading an object by name. With neither field set, the user may not read it.
type lookup[T any] struct {
	found   *T
	missing bool
}

// facts is everything that the checks look at.
type facts struct {
	now               time.Time
	run               apiclient.Commands
	operatorNamespace string
	// registeredNamespace is where the install says that it is. It is read only if the operator is not found.
	registeredNamespace string
	// reach is the result of a ping in the namespace pinged.
	reach  liveness.Reach
	pinged string
	// unread has a finding for each thing that the user may not read.
	unread []finding
	// denied has each right that holds need and the operator's account lacks.
	denied []right

	namespace   lookup[corev1.Namespace]
	operator    lookup[appsv1.Deployment]
	lease       lookup[coordinationv1.Lease]
	config      lookup[corev1.ConfigMap]
	webhook     lookup[admissionv1.ValidatingWebhookConfiguration]
	nodeTracker lookup[appsv1.DaemonSet]
	// These two are nil if the user may not list them.
	endpoints   *discoveryv1.EndpointSliceList
	trackerPods *corev1.PodList

	pods        corev1.PodList
	budgets     policyv1.PodDisruptionBudgetList
	sets        appsv1.StatefulSetList
	deployments appsv1.DeploymentList
	daemonSets  appsv1.DaemonSetList
	jobs        batchv1.JobList
	cronJobs    batchv1.CronJobList
	namespaces  []metav1.PartialObjectMetadata
	nodes       []metav1.PartialObjectMetadata
	policies    v1alpha1.HeartbeatPolicyList
	providers   v1alpha1.ProviderList
	mirrors     v1alpha1.StateMirrorList
	signals     v1alpha1.SignalList
	machines    v1alpha1.MachineList

	// These two are read only if there is a Provider or a Machine.
	agentPolicy  lookup[admissionv1.ValidatingAdmissionPolicy]
	agentBinding lookup[admissionv1.ValidatingAdmissionPolicyBinding]
}

func (f *facts) podPointers() []*corev1.Pod { return podview.Pointers(f.pods.Items) }

// viewer knows the pods' workloads and Namespaces. It leaves out the Nodes, whose mistakes are reported on them.
func (f *facts) viewer(s settings.Settings) podview.Viewer {
	viewer := podview.New(s)
	for i := range f.sets.Items {
		viewer.Add(hold.KindStatefulSet, &f.sets.Items[i].ObjectMeta)
	}
	for i := range f.deployments.Items {
		viewer.Add(hold.KindDeployment, &f.deployments.Items[i].ObjectMeta)
	}
	for i := range f.daemonSets.Items {
		viewer.Add(hold.KindDaemonSet, &f.daemonSets.Items[i].ObjectMeta)
	}
	for i := range f.namespaces {
		viewer.Add(hold.KindNamespace, &f.namespaces[i].ObjectMeta)
	}
	for _, refused := range f.unread {
		// The operator's own objects are read by name, and say nothing about the workloads.
		if refused.Name == "" || (refused.Kind == hold.KindNamespace && len(f.namespaces) == 0) {
			viewer.SetUnread(refused.Kind)
		}
	}
	return viewer
}

// gatherer keeps the first error that is not a refusal, and makes no request after it.
type gatherer struct {
	*facts
	client *apiclient.Client
	err    error
}

func gather(ctx context.Context, c *apiclient.Client) (*facts, error) {
	c.LocateToDiagnose(ctx)
	home := c.OperatorNamespace
	g := &gatherer{client: c, facts: &facts{run: c.Commands(), operatorNamespace: home}}
	g.operator = get[appsv1.Deployment](ctx, g, object{"Deployment", home, operatorName})
	if g.operator.missing {
		g.registeredNamespace = c.RegisteredNamespace(ctx)
	}
	g.lease = get[coordinationv1.Lease](ctx, g, object{"Lease", home, operatorName})
	g.now = c.Now() // The rest may take longer than a Lease lasts.
	g.config = get[corev1.ConfigMap](ctx, g, object{"ConfigMap", home, apiclient.SettingsConfigMap})
	g.webhook = get[admissionv1.ValidatingWebhookConfiguration](ctx, g, object{"ValidatingWebhookConfiguration", "", operatorName})
	g.nodeTracker = get[appsv1.DaemonSet](ctx, g, object{"DaemonSet", home, hold.NodeTrackerName})
	if list := new(discoveryv1.EndpointSliceList); g.list(ctx, "EndpointSlice", list, apiclient.Query{Namespace: home, Labels: discoveryv1.LabelServiceName + "=" + webhookService}) {
		g.endpoints = list
	}
	if g.nodeTracker.found != nil {
		g.namespace = get[corev1.Namespace](ctx, g, object{"Namespace", "", home})
		if list := new(corev1.PodList); g.list(ctx, "Pod", list, apiclient.Query{Namespace: home, Labels: "app.kubernetes.io/name=" + hold.NodeTrackerName}) {
			g.trackerPods = list
		}
	}

	q := apiclient.Query{Namespace: c.Scope()}
	if !g.list(ctx, "Pod", &g.pods, q) && q.Namespace == "" && g.err == nil {
		q.Namespace = c.Namespace
		g.unread[len(g.unread)-1].Message = "you may not list pods in all namespaces, so only the workloads in namespace " + q.Namespace + " were checked"
		g.list(ctx, "Pod", &g.pods, q)
	}
	g.list(ctx, "PodDisruptionBudget", &g.budgets, q)
	g.list(ctx, "StatefulSet", &g.sets, q)
	g.list(ctx, "Deployment", &g.deployments, q)
	g.list(ctx, "DaemonSet", &g.daemonSets, q)
	g.namespaces = g.metadata(ctx, hold.KindNamespace, q.Namespace)
	g.nodes = g.metadata(ctx, podview.KindNode, "")
	g.list(ctx, "Job", &g.jobs, q)
	g.list(ctx, "CronJob", &g.cronJobs, q)
	g.listIfInstalled(ctx, "HeartbeatPolicy", &g.policies, apiclient.Query{})
	g.listIfInstalled(ctx, "Provider", &g.providers, apiclient.Query{})
	g.listIfInstalled(ctx, "Machine", &g.machines, q)
	g.listIfInstalled(ctx, "StateMirror", &g.mirrors, apiclient.Query{})
	g.listIfInstalled(ctx, "Signal", &g.signals, apiclient.Query{})
	if len(g.providers.Items)+len(g.machines.Items) > 0 {
		g.agentPolicy = get[admissionv1.ValidatingAdmissionPolicy](ctx, g, object{"ValidatingAdmissionPolicy", "", agentPolicyName})
		g.agentBinding = get[admissionv1.ValidatingAdmissionPolicyBinding](ctx, g, object{"ValidatingAdmissionPolicyBinding", "", agentPolicyName})
	}
	g.reviewRights(ctx)
	g.pingWebhook(ctx)
	return g.facts, g.err
}

func get[T any, P interface {
	*T
	client.Object
}](ctx context.Context, g *gatherer, o object) (s lookup[T]) {
	if g.err != nil {
		return s
	}
	into := new(T)
	err := g.client.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: o.Name}, P(into))
	if s.missing = apierrors.IsNotFound(err); !s.missing && g.accept(o, err) {
		s.found = into
	}
	return s
}

func (g *gatherer) list(ctx context.Context, kind string, into client.ObjectList, q apiclient.Query) bool {
	return g.err == nil && g.accept(object{Kind: kind, Namespace: q.Namespace}, g.client.Read(ctx, into, q))
}

// metadata reads the Namespaces or the Nodes, or the one with that name.
func (g *gatherer) metadata(ctx context.Context, kind, name string) []metav1.PartialObjectMetadata {
	if g.err != nil {
		return nil
	}
	found, err := g.client.Metadata(ctx, corev1.SchemeGroupVersion.WithKind(kind), "", name)
	g.accept(object{Kind: kind, Name: name}, err)
	return found
}

// listIfInstalled is for our own kinds: holds work without their CRDs.
func (g *gatherer) listIfInstalled(ctx context.Context, kind string, into client.ObjectList, q apiclient.Query) {
	if g.err != nil {
		return
	}
	if err := g.client.Read(ctx, into, q); !meta.IsNoMatchError(err) {
		g.accept(object{Kind: kind, Namespace: q.Namespace}, err)
	}
}

func (g *gatherer) accept(o object, err error) bool {
	if apierrors.IsForbidden(err) {
		g.unread = append(g.unread, finding{skipped, "Forbidden", o, "you may not read this, so it was not checked", "ask a cluster admin to run doctor"})
	} else {
		g.err = err
	}
	return err == nil
}
