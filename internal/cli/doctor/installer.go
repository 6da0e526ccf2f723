package doctor

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
)

// helmReleaseName is the annotation that Helm puts on everything that it installs.
const helmReleaseName = "meta.helm.sh/release-name"

// helmRelease returns the name of the release that installed holdfast, or "".
func (e *exam) helmRelease() string {
	var installed []metav1.Object
	if e.operator.found != nil {
		installed = append(installed, e.operator.found)
	}
	if e.config.found != nil {
		installed = append(installed, e.config.found)
	}
	if e.webhook.found != nil {
		installed = append(installed, e.webhook.found)
	}
	for _, o := range installed {
		if name := o.GetAnnotations()[helmReleaseName]; name != "" {
			return name
		}
	}
	return ""
}

// helmUpgrade returns the command that applies the release again with value, or "" if there is no release. The cluster
// does not know where the chart is, and one from a checkout would replace that of a release.
func (e *exam) helmUpgrade(value string) string {
	release := e.helmRelease()
	if release == "" {
		return ""
	}
	return e.run.Helm("upgrade", release, "CHART", "-n", e.operatorNamespace, "--reuse-values", "--set", value)
}

// installWith says how to add the part that a kustomization or a chart value installs. A chart that was
// rendered and then applied leaves no sign of Helm, so without a release both ways are given.
func (e *exam) installWith(kustomization, value string) string {
	if upgrade := e.helmUpgrade(value); upgrade != "" {
		return upgrade
	}
	chart := "apply the chart with " + value
	if e.operatorNamespace != apiclient.DefaultOperatorNamespace {
		return chart + ", or add config/" + kustomization + " to your own manifests" // Ours would make a second install.
	}
	return chart + " or a release's install.yaml, or in a checkout run " + e.run.Kubectl("apply", "-k", "config/"+kustomization)
}

// changeSetting avoids editing what Helm owns, which its next upgrade would undo or refuse.
func (e *exam) changeSetting(setting string) string {
	if upgrade := e.helmUpgrade("settings." + setting); upgrade != "" {
		return upgrade
	}
	return e.kubectl("edit", object{"ConfigMap", e.operatorNamespace, apiclient.SettingsConfigMap})
}
