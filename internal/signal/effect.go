package signal

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

// maxAnnotationBytes keeps the record small, since it repeats each value.
const maxAnnotationBytes = 1024

// A key names one thing that an effect sets, as its sort, a colon and its name: label:example.com/disk.
// A taint's name is KEY:EFFECT.
const (
	sortLabel      = "label"
	sortAnnotation = "annotation"
	sortTaint      = "taint"
	sortCondition  = "condition"

	keyHold = sortCondition + ":" + string(hold.ConditionSignal)
)

var (
	kindPod        = schema.GroupKind{Kind: "Pod"}
	kindNode       = schema.GroupKind{Kind: "Node"}
	kindDeployment = schema.GroupKind{Group: "apps", Kind: "Deployment"}
)

// ownKeys are those under our prefix that a Signal may set. The rest are the operator's records, or can lead to a removal.
var ownKeys = []string{sortAnnotation + ":" + hold.AnnotationRolloutPaused, sortAnnotation + ":" + heartbeat.AnnotationExempt}

// builtInConditions are kept by Kubernetes, which stops traffic or evicts on them.
var builtInConditions = map[schema.GroupKind][]string{
	kindNode: {"Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"},
	kindPod:  {"Ready", "ContainersReady", "Initialized", "PodScheduled", "PodReadyToStartContainers", "DisruptionTarget"},
}

// Effect has a value for each key. That of a condition is empty.
type Effect map[string]string

func splitKey(key string) (sort, name string) {
	sort, name, _ = strings.Cut(key, ":")
	return sort, name
}

func isCondition(key string) bool { return strings.HasPrefix(key, sortCondition+":") }

// Keys returns the keys in order.
func (e Effect) Keys() []string { return slices.Sorted(maps.Keys(e)) }

// common returns what both effects set, to the same value.
func (e Effect) common(other Effect) Effect {
	both := maps.Clone(e)
	maps.DeleteFunc(both, func(key, value string) bool {
		theirs, found := other[key]
		return !found || theirs != value
	})
	return both
}

// String lists the parts as kubectl writes them.
func (e Effect) String() string {
	var parts []string
	for _, key := range e.Keys() {
		switch sort, name := splitKey(key); {
		case key == keyHold:
			parts = append(parts, "a hold")
		case sort == sortCondition:
			parts = append(parts, "condition "+name)
		case sort == sortTaint:
			taint := taintOf(name, e[key])
			parts = append(parts, "taint "+taint.ToString())
		default:
			parts = append(parts, sort+" "+name+"="+e[key])
		}
	}
	return strings.Join(parts, ", ")
}

func taintOf(name, value string) corev1.Taint {
	key, effect, _ := strings.Cut(name, ":")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}

// parseEffect repeats the CRD's validation, for a Signal in a file or one that was stored without it.
func parseEffect(spec v1alpha1.Effect, kind schema.GroupKind) (Effect, error) {
	effect := Effect{}
	for name, value := range spec.Labels {
		effect[sortLabel+":"+name] = value
	}
	for name, value := range spec.Annotations {
		effect[sortAnnotation+":"+name] = value
	}
	if c := spec.Condition; c != nil {
		effect[sortCondition+":"+c.Type] = ""
	}
	if t := spec.Taint; t != nil {
		effect[sortTaint+":"+t.Key+":"+t.Effect] = t.Value
	}
	for _, key := range effect.Keys() {
		if err := checkPart(key, effect[key], kind); err != nil {
			sort, name := splitKey(key)
			return nil, fmt.Errorf("%s %.320q: %w", sort, name, err)
		}
	}
	if spec.Hold {
		if kind != kindPod && kind != kindNode {
			return nil, errors.New("hold needs a target of kind Pod or Node")
		}
		effect[keyHold] = ""
	}
	if len(effect) == 0 {
		return nil, errors.New("set at least one of labels, annotations, condition, taint and hold")
	}
	return effect, nil
}

func checkPart(key, value string, kind schema.GroupKind) error {
	sort, name := splitKey(key)
	if sort == sortTaint {
		switch taint := taintOf(name, value); {
		case kind != kindNode:
			return errors.New("it needs a target of kind Node")
		case taint.Effect != corev1.TaintEffectNoSchedule && taint.Effect != corev1.TaintEffectPreferNoSchedule:
			return errors.New("use NoSchedule or PreferNoSchedule: NoExecute evicts pods, and a Signal never removes anything")
		case taint.Key == corev1.TaintNodeOutOfService:
			return errors.New("Kubernetes force-deletes pods on this key, and a Signal never removes anything") //nolint:staticcheck // It is a name.
		default:
			name = taint.Key
		}
	}
	faults := validation.IsQualifiedName(name)
	if sort != sortAnnotation {
		faults = append(faults, validation.IsValidLabelValue(value)...)
	}
	switch {
	case len(faults) > 0:
		return errors.New(faults[0])
	case len(value) > maxAnnotationBytes:
		return fmt.Errorf("use at most %d bytes", maxAnnotationBytes)
	case strings.HasPrefix(name, hold.Prefix) && !slices.Contains(ownKeys, key):
		return errors.New("the prefix is holdfast's own; use one of yours")
	case sort == sortCondition && slices.Contains(builtInConditions[kind], name):
		return errors.New("it belongs to Kubernetes; use a type of your own")
	}
	return nil
}
