package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

const (
	// clockSkew allows for the difference between the user's clock and the cluster's.
	clockSkew        = 30 * time.Second
	podSecurityLabel = "pod-security.kubernetes.io/enforce"
	install          = "kubectl apply -k config/default"
)

func (e *exam) leaseIsLive() bool {
	if e.lease.found == nil {
		return false
	}
	s := e.lease.found.Spec
	term := time.Duration(ptr.Deref(s.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(s.HolderIdentity, "") != "" && s.RenewTime != nil && e.now.Before(s.RenewTime.Add(term+clockSkew))
}

func (e *exam) checkOperator() {
	o := object{"Deployment", e.operatorNamespace, operatorName}
	switch d := e.operator.found; {
	case e.operator.missing && e.leaseIsLive():
		e.add(warning, "OperatorNotInstalled", o, "not found, but an operator that runs elsewhere holds the Lease", install)
		return
	case e.operator.missing:
		e.add(failure, "OperatorNotInstalled", o, "not found, so the operator is not installed", install+", or pass --operator-namespace if it is elsewhere")
		return
	case d == nil:
	case ptr.Deref(d.Spec.Replicas, 1) == 0:
		e.add(failure, "OperatorNotReady", o, "scaled to zero, so no hold starts or ends", e.kubectl("scale", o, "--replicas=2"))
		return
	case d.Status.ReadyReplicas == 0:
		e.add(failure, "OperatorNotReady", o, "no replica is ready, so no hold starts or ends", "find the cause with "+e.kubectl("describe", o)+" and "+e.kubectl("logs", o))
		return
	case d.Status.ReadyReplicas < ptr.Deref(d.Spec.Replicas, 1):
		e.add(warning, "OperatorNotReady", o, fmt.Sprintf("%d of %d replicas are ready", d.Status.ReadyReplicas, *d.Spec.Replicas), "find the cause with "+e.kubectl("describe", o))
	}
	if (e.lease.missing || e.lease.found != nil) && !e.leaseIsLive() {
		e.add(failure, "NoLeader", object{"Lease", e.operatorNamespace, operatorName},
			"no replica holds the Lease, so no hold starts or ends", "check this machine's clock, then "+e.kubectl("logs", o))
	}
}

// checkSettings returns the settings, or a stand-in if they cannot be read.
func (e *exam) checkSettings() settings.Settings {
	if e.config.found == nil {
		return podview.UnknownSettings()
	}
	o := object{"ConfigMap", e.operatorNamespace, apiclient.SettingsConfigMap}
	text, found := e.config.found.Data[apiclient.SettingsKey]
	s, err := settings.Parse(apiclient.SettingsKey, []byte(text))
	switch {
	case !found:
		e.add(failure, settings.ReasonInvalid, o, "has no key "+apiclient.SettingsKey+", so the operator cannot start", e.kubectl("edit", o))
	case err != nil:
		for problem := range strings.SplitSeq(err.Error(), "\n") {
			e.add(failure, settings.ReasonInvalid, o, problem, e.kubectl("edit", o)+"; until then the operator keeps its old settings, and cannot restart")
		}
		return podview.UnknownSettings()
	case !s.Features.Holds:
		e.add(warning, "HoldsOff", o, "features.holds is off, so no pod is held", e.kubectl("edit", o))
	}
	return s
}

func (e *exam) checkWebhook(s settings.Settings) {
	level, effect := warning, ", so a hold begins only at the next poll, and drains get no deadline"
	if s.Holds.Enforcement == settings.EnforceByWebhook {
		level, effect = failure, ", and holds.enforcement is webhook, so nothing protects any pod"
	}
	o := object{"ValidatingWebhookConfiguration", "", operatorName}
	if e.webhook.missing || (e.webhook.found != nil && len(e.webhook.found.Webhooks) == 0) {
		e.add(level, "WebhookMissing", o, "no webhook is registered"+effect, install)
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

func (e *exam) checkNodeTracker() {
	set := e.nodeTracker.found
	if set == nil {
		return
	}
	o := object{"DaemonSet", e.operatorNamespace, hold.NodeTrackerName}
	if ns := e.namespace.found; ns != nil {
		if level := ns.Labels[podSecurityLabel]; level == "baseline" || level == "restricted" {
			e.add(failure, "NodeTrackerForbidden", o, "needs hostPID, which the namespace's pod security level "+level+" forbids, so no new tracker pod can start",
				e.kubectl("label", object{"Namespace", "", ns.Name}, "--overwrite", podSecurityLabel+"=privileged"))
			return
		}
	}
	if s := set.Status; s.NumberReady < s.DesiredNumberScheduled || s.NumberReady == 0 {
		level := warning
		if s.NumberReady == 0 {
			level = failure
		}
		e.add(level, "NodeTrackerNotReady", o, fmt.Sprintf("ready on %d of %d nodes", s.NumberReady, s.DesiredNumberScheduled), "find the cause with "+e.kubectl("describe", o))
	}
}
