// Package v1alpha1 holds the holdfast.dev/v1alpha1 resources. Fields are only ever added.
//
// +kubebuilder:object:generate=true
// +groupName=holdfast.dev
package v1alpha1

import (
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

// GroupVersion is that of every kind here.
var GroupVersion = schema.GroupVersion{Group: "holdfast.dev", Version: "v1alpha1"}

// AddToScheme registers every kind.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&HeartbeatPolicy{}, &HeartbeatPolicyList{},
		&Machine{}, &MachineList{}, &MachineSet{}, &MachineSetList{}, &Provider{}, &ProviderList{},
		&Signal{}, &SignalList{},
		&StateMirror{}, &StateMirrorList{}, &StateSnapshot{}, &StateSnapshotList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// ConditionReady is on every kind.
const ConditionReady = "Ready"

// Duration is a length of time such as 90s, 1h30m or 2d.
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,3}d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,4}$') && self.size() > 0`,message="must be a duration with units, such as 90s, 1h30m or 2d"
type Duration string

// Parse returns the length. Duration is a string so that one bad value, stored past validation,
// cannot make a whole list undecodable.
func (d Duration) Parse() (time.Duration, error) { return duration.Parse(string(d)) }

var share = regexp.MustCompile(`^(100|[1-9]?[0-9])%$`)

// IsCountOrShare repeats the validation of a breaker's limit, for one that was stored without it.
func IsCountOrShare(limit *intstr.IntOrString) bool {
	return limit != nil && limit.IntVal >= 0 && (limit.Type == intstr.Int || share.MatchString(limit.StrVal))
}
