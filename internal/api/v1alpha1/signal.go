package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ConditionKnown is on a Signal, with Ready, BreakerOpen and Warning. It is False while the latest poll has failed.
const ConditionKnown = "Known"

// Signal has an effect on the objects that something outside the cluster selects. It never deletes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=holdfast
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Kind,type=string,JSONPath=.spec.target.kind
// +kubebuilder:printcolumn:name=Matched,type=integer,JSONPath=.status.matched
// +kubebuilder:printcolumn:name=Selected,type=integer,JSONPath=.status.selected
// +kubebuilder:printcolumn:name=Affected,type=integer,JSONPath=.status.affected
// +kubebuilder:printcolumn:name=Known,type=string,JSONPath=`.status.conditions[?(@.type=="Known")].status`
// +kubebuilder:printcolumn:name=Breaker Open,type=string,JSONPath=`.status.conditions[?(@.type=="BreakerOpen")].status`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type Signal struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec SignalSpec `json:"spec"`
	// +optional
	Status SignalStatus `json:"status,omitzero"`
}

// SignalSpec says what to ask, which objects the answer selects, and what happens to them.
//
// +kubebuilder:validation:XValidation:rule="has(self.http) != has(self.schedule)",message="set exactly one of http and schedule"
// +kubebuilder:validation:XValidation:rule="!has(self.http) || has(self.select)",message="http needs select"
// +kubebuilder:validation:XValidation:rule="!has(self.effect.taint) || self.target.apiVersion == 'v1' && self.target.kind == 'Node'",message="effect.taint needs a target of kind Node"
// +kubebuilder:validation:XValidation:rule="!has(self.effect.hold) || !self.effect.hold || self.target.apiVersion == 'v1' && self.target.kind in ['Pod', 'Node']",message="effect.hold needs a target of kind Pod or Node"
type SignalSpec struct {
	// +optional
	HTTP *HTTPSource `json:"http,omitempty"`
	// +optional
	Schedule *ScheduleSource `json:"schedule,omitempty"`

	// Select is CEL over body, status and now. It gives a bool for all targets, or a list of NAME or NAMESPACE/NAME.
	// With a schedule it applies while a window is open, and the default is true.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Select string `json:"select,omitempty"`

	Target Target `json:"target"`
	Effect Effect `json:"effect"`

	// For is how long every poll must select an object before the effect applies.
	//
	// +kubebuilder:default="0s"
	// +optional
	For Duration `json:"for,omitempty"`

	// MaxAffected is a count, or a share of the target that is rounded up. While a list selects more
	// than this, nothing new is affected.
	//
	// +kubebuilder:default="40%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 0 && self <= 1000000000 : self.matches('^(100|[1-9]?[0-9])%$')`,message="must be a count such as 3, or a share from 0% to 100%"
	// +optional
	MaxAffected *intstr.IntOrString `json:"maxAffected,omitempty"`

	// UnknownTimeout is how long polls may fail before Ready turns False. Effects stay even then.
	//
	// +kubebuilder:default="10m"
	// +optional
	UnknownTimeout Duration `json:"unknownTimeout,omitempty"`

	// Wake lets a POST to /signals/NAME start a poll, if the install serves that.
	//
	// +optional
	Wake *Wake `json:"wake,omitempty"`

	// Unreadable names the fields that could not be decoded, as if stored past validation. They are zero.
	Unreadable string `json:"-"`
}

// HTTPSource is a GET that is repeated.
type HTTPSource struct {
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule=`self.matches('^https?://[^/?#@]+([/?].*)?$')`,message="must be an http or https URL on one line, with no user or password"
	URL string `json:"url"`

	// Interval is the time between polls. The default is the setting watchers.signal.interval.
	//
	// +optional
	Interval Duration `json:"interval,omitempty"`

	// TokenSecretRef is a bearer token, in the operator's namespace.
	//
	// +optional
	TokenSecretRef *SecretKeyReference `json:"tokenSecretRef,omitempty"`

	// HeadersSecretRef is a Secret in the operator's namespace. Each of its keys is sent as a header.
	//
	// +optional
	HeadersSecretRef *SecretReference `json:"headersSecretRef,omitempty"`

	// CABundle is PEM, as it is or in base64. Empty means the system's authorities.
	//
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	CABundle string `json:"caBundle,omitempty"`
}

// SecretReference names a Secret in the operator's namespace.
type SecretReference struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// ScheduleSource is a window of time that recurs.
type ScheduleSource struct {
	// Cron has the five fields of a CronJob's schedule, and says when a window opens.
	//
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Cron string `json:"cron"`

	// Duration is the time that elapses until a window closes.
	Duration Duration `json:"duration"`

	// TimeZone is a name such as Europe/Berlin. The default is UTC.
	//
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// Wake says who may ask for a poll.
type Wake struct {
	// TokenSecretRef is the bearer token that a sender must have, in the operator's namespace.
	TokenSecretRef SecretKeyReference `json:"tokenSecretRef"`
}

// Effect is in force while an object is selected, and is undone afterwards.
//
// +kubebuilder:validation:XValidation:rule="has(self.labels) || has(self.annotations) || has(self.condition) || has(self.taint) || has(self.hold) && self.hold",message="set at least one of labels, annotations, condition, taint and hold"
type Effect struct {
	// +kubebuilder:validation:MaxProperties=16
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// +kubebuilder:validation:MaxProperties=16
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`

	// Condition is added to .status.conditions with the status True.
	//
	// +optional
	Condition *EffectCondition `json:"condition,omitempty"`

	// +optional
	Taint *EffectTaint `json:"taint,omitempty"`

	// Hold holds a pod that has opted in, or those of a Node.
	//
	// +optional
	Hold bool `json:"hold,omitempty"`
}

// EffectCondition names a condition.
type EffectCondition struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=316
	Type string `json:"type"`
}

// EffectTaint is a Node's taint that evicts nothing.
type EffectTaint struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=316
	Key string `json:"key"`

	// +kubebuilder:validation:MaxLength=63
	// +optional
	Value string `json:"value,omitempty"`

	// Effect is NoSchedule or PreferNoSchedule.
	//
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self in ['NoSchedule', 'PreferNoSchedule']",message="use NoSchedule or PreferNoSchedule: NoExecute evicts pods, and a Signal never removes anything"
	Effect string `json:"effect"`
}

// SignalStatus counts the objects as of the latest poll that worked.
type SignalStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Matched counts the objects in the target.
	//
	// +optional
	Matched int32 `json:"matched"`
	// Selected counts those of them that select gives.
	//
	// +optional
	Selected int32 `json:"selected"`
	// Pending counts those that have not been selected for long enough.
	//
	// +optional
	Pending int32 `json:"pending"`
	// Affected counts the objects that have the effect.
	//
	// +optional
	Affected int32 `json:"affected"`
	// Unmatched counts the names that select gives and that match no object in the target.
	//
	// +optional
	Unmatched int32 `json:"unmatched"`

	// EffectsIn is where this Signal's effects may be, so that they can be undone after an edit.
	//
	// +optional
	EffectsIn *EffectScope `json:"effectsIn,omitempty"`
}

// EffectScope bounds what a Signal has written.
type EffectScope struct {
	KindReference `json:",inline"`

	// Namespaces is empty for all.
	//
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`

	// Keys name the labels, annotations, taints and conditions, such as label:example.com/disk.
	Keys []string `json:"keys"`
}

// SignalList is a list of Signals.
//
// +kubebuilder:object:root=true
type SignalList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Signal `json:"items"`
}
