package hold

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// Options is what the settings, a pod and its parents together ask for.
type Options struct {
	// Holds has the pod's own Work, IdleTimeout, DrainDeadline and MaxHold.
	settings.Holds

	// GuardsDeletes is set under ProtectAll.
	GuardsDeletes bool
	// Released says why the pod must not be held, whatever happens in it. It is empty for most pods.
	Released string
	// ReleaseOnce is set if only the present work is released.
	ReleaseOnce bool
	// Sidecar is the tracker's container, or empty if the pod has none.
	Sidecar string
	Port    int

	BusyProbe BusyProbe
	Notify    Endpoint
	Manual    ManualHold
	Signals   SignalHold
	// Problems describes each label or annotation that could not be followed.
	Problems []string
}

// OptionsFor reads the options of a managed pod. The nearest annotation wins, and a bad value falls back to the default.
func OptionsFor(pod *corev1.Pod, m Membership, s settings.Settings) Options {
	r := optionReader{
		pod: pod, scopes: [...]map[string]string{pod.Annotations, m.inherited, m.namespace},
		Options: Options{Holds: s.Holds, Port: trackerapi.DefaultPort, GuardsDeletes: m.Protection == ProtectAll && s.Features.Holds},
	}
	r.readRelease(s.Features.Holds)
	r.readSidecar()
	r.readBusyProbe()
	r.readWork()
	r.readNotify()
	r.readManualHold(m.Node) // The pod's own max-hold is not yet in place of the admin's.
	r.Signals = podSignalHold(pod).with(m.NodeSignals)
	r.IdleTimeout = r.duration(AnnotationIdleTimeout, r.IdleTimeout, r.MaxIdleTimeout)
	r.DrainDeadline = r.duration(AnnotationDrainDeadline, r.DrainDeadline, r.MaxDrainDeadline)
	r.MaxHold = r.duration(AnnotationMaxHold, r.MaxHold, cmp.Or(r.MaxHold, math.MaxInt64))
	return r.Options
}

type optionReader struct {
	Options
	pod *corev1.Pod
	// scopes has the annotations of the pod, its workload and its Namespace.
	scopes [3]map[string]string
}

// annotation returns the first of keys in the nearest scope that has one.
func (r *optionReader) annotation(keys ...string) (key, value string, found bool) {
	for _, annotations := range r.scopes {
		for _, key := range keys {
			if value, found := annotations[key]; len(value) > maxOptionBytes {
				r.problem(key, value, fmt.Sprintf("use at most %d bytes", maxOptionBytes))
			} else if found {
				return key, value, true
			}
		}
	}
	return "", "", false
}

func (r *optionReader) problem(key, value, advice string) {
	if key == AnnotationBusyProbe || key == AnnotationNotify {
		value, _, _ = strings.Cut(value, "?") // The query may hold a token.
	}
	r.Problems = append(r.Problems, fmt.Sprintf("annotation %s is %.64q: %s", key, value, advice))
}

func (r *optionReader) readRelease(enabled bool) {
	for _, key := range []string{legacyRelease, AnnotationRelease} {
		value, found := r.pod.Annotations[key]
		if !found {
			continue
		}
		if key == AnnotationRelease && strings.EqualFold(value, ReleaseOnce) {
			r.ReleaseOnce = true
		} else if _, err := strconv.ParseBool(value); err != nil && key == AnnotationRelease {
			r.problem(key, value, `use "true" or "false", or "once"`)
		} else if err != nil {
			r.problem(key, value, `use "true" or "false"`)
		}
	}
	if r.scopes[1][AnnotationRelease] != "" || r.scopes[2][AnnotationRelease] != "" {
		r.Problems = append(r.Problems, "annotation "+AnnotationRelease+" has no effect on a workload or a Namespace: put it on the pod")
	}
	if r.Released = releaseOf(r.pod); !enabled {
		r.Released = "features.holds is off"
	}
}

// releaseOf says why pod itself asks never to be held, or returns "".
func releaseOf(pod *corev1.Pod) string {
	if optedOut(pod) {
		return "the pod has the label " + LabelProtect + "=" + pod.Labels[LabelProtect]
	}
	if key := LastingRelease(pod); key != "" {
		return "the pod has the annotation " + key
	}
	return ""
}

// LastingRelease returns the annotation of pod's own that releases it until it is removed, or "".
func LastingRelease(pod *corev1.Pod) string {
	for _, key := range ReleaseKeys {
		// Every poll comes here, and ParseBool allocates its error.
		if value, found := pod.Annotations[key]; found {
			if on, _ := strconv.ParseBool(value); on {
				return key
			}
		}
	}
	return ""
}

func (r *optionReader) readSidecar() {
	if key, value, found := r.annotation(AnnotationTrackerPort, legacyTrackerPort); found {
		if port, ok := parsePort(value); ok {
			r.Port = port
		} else {
			r.problem(key, value, "use a port from 1 to 65535")
		}
	}
	key, name, named := r.annotation(AnnotationTrackerName, legacyTrackerName)
	if named && !hasContainer(r.pod, name) {
		r.problem(key, name, "the pod has no container of that name")
	}
	for _, candidate := range []string{name, SidecarName, legacySidecarName} {
		if hasContainer(r.pod, candidate) {
			r.Sidecar = candidate
			break
		}
	}
	if r.Sidecar != "" && !SharesProcesses(r.pod) {
		r.Problems = append(r.Problems, r.BlindSidecar().Error())
	}
}

func (r *optionReader) readWork() {
	if key, value, found := r.annotation(AnnotationWork); found {
		if list, err := work.Parse(value); err != nil {
			r.problem(key, value, err.Error()+"; use "+work.Allowed)
		} else {
			r.Work = list
		}
	}
}

func (r *optionReader) readNotify() {
	if key, value, found := r.annotation(AnnotationNotify); found {
		if r.Notify, found = parseEndpoint(value); !found {
			r.problem(key, value, "use a port and a path on this pod, such as 8888/drain")
		}
	}
}

// duration returns the annotation's value, else fallback, and never more than limit.
func (r *optionReader) duration(key string, fallback, limit time.Duration) time.Duration {
	_, value, found := r.annotation(key)
	if !found {
		return min(fallback, limit)
	}
	d, err := duration.Parse(value)
	switch {
	case err != nil:
		r.problem(key, value, err.Error())
	case d < time.Second:
		r.problem(key, value, "use at least 1s")
	case d > limit:
		r.problem(key, value, fmt.Sprintf("the cluster's maximum of %s applies", limit))
		return limit
	default:
		return d
	}
	return min(fallback, limit)
}

// BlindSidecar is the fault of a sidecar in a pod that does not share its processes.
func (o Options) BlindSidecar() error {
	return fmt.Errorf("container %s cannot see the other containers' terminals: set shareProcessNamespace: true", o.Sidecar)
}

// SharesProcesses reports whether a sidecar in pod sees the other containers' processes.
func SharesProcesses(pod *corev1.Pod) bool {
	return pod.Spec.HostPID || (pod.Spec.ShareProcessNamespace != nil && *pod.Spec.ShareProcessNamespace)
}

func parsePort(s string) (int, bool) {
	port, err := strconv.ParseUint(s, 10, 16)
	return int(port), err == nil && port > 0
}

func hasContainer(pod *corev1.Pod, name string) bool {
	return anyContainer(pod, func(c corev1.Container) bool { return c.Name == name })
}

// anyContainer includes init containers, which is where a native sidecar is declared.
func anyContainer(pod *corev1.Pod, match func(corev1.Container) bool) bool {
	return slices.ContainsFunc(pod.Spec.Containers, match) || slices.ContainsFunc(pod.Spec.InitContainers, match)
}
