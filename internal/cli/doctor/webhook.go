package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// pingTimeout outlasts the API server's own wait for the webhook.
const pingTimeout = 15 * time.Second

const deletionWebhook = "deletion.holdfast.dev"

var webhookConfiguration = object{Kind: "ValidatingWebhookConfiguration", Name: operatorName}

func (g *gatherer) pingWebhook(ctx context.Context) {
	if g.err != nil || g.webhook.missing {
		return
	}
	g.pinged = cmp.Or(liveness.PingNamespace(g.podPointers()), g.selectedNamespace(), g.client.Namespace)
	var err error
	if g.reach, err = liveness.Ping(ctx, g.client, g.pinged, pingTimeout); err == nil {
		return
	}
	untried := finding{skipped, "WebhookUntested", webhookConfiguration, "a dry-run eviction failed before it could test the webhook: " + err.Error(), "name another namespace with -n"}
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot create") {
		untried.Check, untried.Fix = "Forbidden", "ask a cluster admin to run doctor"
		untried.Message = "you may not try evictions in namespace " + g.pinged + ", so the path to the webhook was not checked"
	}
	g.unread = append(g.unread, untried)
}

// selectedNamespace returns one of the namespaces that the webhooks are limited to, or "".
func (f *facts) selectedNamespace() string {
	if f.webhook.found == nil {
		return ""
	}
	for _, w := range f.webhook.found.Webhooks {
		for _, r := range ptr.Deref(w.NamespaceSelector, metav1.LabelSelector{}).MatchExpressions {
			if r.Key == corev1.LabelMetadataName && r.Operator == metav1.LabelSelectorOpIn && len(r.Values) > 0 {
				return r.Values[0]
			}
		}
	}
	return ""
}

// checkWebhook blames the network only if nothing else explains the webhook's silence.
func (e *exam) checkWebhook(s settings.Settings, operatorRuns bool) {
	level, effect := warning, ", so a hold begins only at the next poll, and drains get no deadline"
	if s.Holds.Enforcement == settings.EnforceByWebhook {
		level, effect = failure, ", and holds.enforcement is webhook, so nothing protects any pod"
	}
	viewer := e.viewer(s)
	wantsDeletes := slices.ContainsFunc(e.podPointers(), func(pod *corev1.Pod) bool { return viewer.Options(pod).GuardsDeletes })
	if wantsDeletes && level != failure {
		effect = ", so no delete is refused, a hold begins only at the next poll, and drains get no deadline"
		// Budgets still refuse evictions, and a webhook that is only out of reach may come back by itself.
		if e.webhook.missing {
			level = failure
		}
	}
	e.checkDeletionWebhook(s, wantsDeletes)
	before := len(e.found)
	e.checkRegistration(level, effect)
	if e.reach != liveness.Silent || !operatorRuns || len(e.found) > before {
		return
	}
	causes := fmt.Sprintf("let the API server reach port %d of the operator's pods, through firewalls and NetworkPolicies; "+
		"the chart's ports.webhook changes the port, and its hostNetwork helps if the CNI's pod IPs cannot be reached from the control plane. "+
		"An operator older than this command does not answer either", e.webhookPort())
	if e.operator.found == nil {
		causes = "check that the operator is not down; then " + causes
	}
	e.add(level, "WebhookUnreachable", webhookConfiguration, "did not answer a dry-run eviction in namespace "+e.pinged+effect, causes)
}

// checkDeletionWebhook finds a configuration that an upgrade has left behind.
func (e *exam) checkDeletionWebhook(s settings.Settings, wanted bool) {
	if e.webhook.found == nil || len(e.webhook.found.Webhooks) == 0 || !s.Features.Holds ||
		slices.ContainsFunc(e.webhook.found.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == deletionWebhook }) {
		return
	}
	level := warning
	if wanted {
		level = failure
	}
	e.add(level, "DeletionWebhookMissing", webhookConfiguration, "has no webhook "+deletionWebhook+", so "+hold.LabelProtect+"=all guards only against evictions",
		e.installWith("default", "features.holds=true"))
}

func (e *exam) checkRegistration(level severity, effect string) {
	o := webhookConfiguration
	if e.webhook.missing || (e.webhook.found != nil && len(e.webhook.found.Webhooks) == 0) {
		e.add(level, "WebhookMissing", o, "no webhook is registered"+effect, e.installWith("default", "features.holds=true"))
		return
	}
	if e.webhook.found == nil {
		return
	}
	hooks := e.webhook.found.Webhooks
	operator := object{"Deployment", e.operatorNamespace, operatorName}
	if slices.ContainsFunc(hooks, func(w admissionv1.ValidatingWebhook) bool { return len(w.ClientConfig.CABundle) == 0 }) {
		e.add(level, "WebhookWithoutCA", o, "has no caBundle"+effect, "the operator or cert-manager fills it in; see why not with "+e.kubectl("logs", operator))
	}
	// The operator has not added its token, or something keeps taking it away.
	if slices.ContainsFunc(hooks, func(w admissionv1.ValidatingWebhook) bool {
		return w.ClientConfig.Service != nil && strings.Count(ptr.Deref(w.ClientConfig.Service.Path, ""), "/") < 2
	}) {
		e.add(level, "WebhookWithoutToken", o, "has no token in its path"+effect, "leave clientConfig.service.path out of what you apply, and see "+e.kubectl("logs", operator))
	}
	byService := slices.ContainsFunc(hooks, func(w admissionv1.ValidatingWebhook) bool { return w.ClientConfig.Service != nil })
	if byService && e.endpoints != nil && !slices.ContainsFunc(e.endpoints.Items, hasReadyEndpoint) {
		service := object{"Service", e.operatorNamespace, webhookService}
		e.add(level, "WebhookUnreachable", service, "has no ready endpoint"+effect, "check that it selects ready operator pods: "+e.kubectl("describe", service))
	}
}

func hasReadyEndpoint(slice discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
}

func (e *exam) webhookPort() int32 {
	if d := e.operator.found; d != nil {
		for _, container := range d.Spec.Template.Spec.Containers {
			if i := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == "webhook" }); i >= 0 {
				return container.Ports[i].ContainerPort
			}
		}
	}
	return 9443
}
