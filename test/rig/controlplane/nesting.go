package controlplane

import "k8s.io/apimachinery/pkg/util/version"

// MaxNesting returns how deeply a custom resource may be nested before the API server fails to list its kind.
// Until Kubernetes 1.33 a list is encoded whole, so its own two levels count towards the JSON encoder's limit.
func (cp *ControlPlane) MaxNesting() (int, error) {
	const limit = 10000
	info, err := cp.Clientset.Discovery().ServerVersion()
	if err != nil {
		return 0, err
	}
	running, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return 0, err
	}
	if running.LessThan(version.MajorMinor(1, 33)) {
		return limit - 2, nil
	}
	return limit, nil
}
