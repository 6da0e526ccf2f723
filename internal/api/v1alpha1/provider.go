package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ConditionRequired is True while any Machine uses the Provider, and while a deleted one has orphans.
const ConditionRequired = "Required"

// Provider is a service that launches and deletes instances.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=holdfast
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=.spec.url
// +kubebuilder:printcolumn:name=Machines,type=integer,JSONPath=.status.machines
// +kubebuilder:printcolumn:name=Instances,type=integer,JSONPath=.status.instances
// +kubebuilder:printcolumn:name=Orphans,type=integer,JSONPath=.status.orphans
// +kubebuilder:printcolumn:name=Required,type=string,JSONPath=`.status.conditions[?(@.type=="Required")].status`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.metadata.creationTimestamp
type Provider struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ProviderSpec `json:"spec"`
	// +optional
	Status ProviderStatus `json:"status,omitzero"`
}

// ProviderSpec says how to reach a provider, and who may use it.
type ProviderSpec struct {
	// URL must be https, unless its host is a loopback address.
	//
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(https://[^/?#@]+|http://(localhost|[[]::1[]]|127([.][0-9]{1,3}){3})(:[0-9]+)?)(/[^?#]*)?$')`,message="must be an https URL, or http on a loopback address"
	URL string `json:"url"`

	// TokenSecretRef is the bearer token, in the operator's namespace.
	TokenSecretRef SecretKeyReference `json:"tokenSecretRef"`

	// CABundle is PEM, as it is or in base64. Empty means the system's authorities.
	//
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	CABundle string `json:"caBundle,omitempty"`

	// AllowedNamespaces is where Machines may use this Provider. Empty means nowhere, and "*" everywhere.
	//
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$`
	// +listType=set
	// +optional
	AllowedNamespaces []string `json:"allowedNamespaces,omitempty"`

	// MaxOrphans is a count, or a share of the instances that is rounded up. With more instances than
	// this that have no Machine, none is collected.
	//
	// +kubebuilder:default="40%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 0 && self <= 1000000000 : self.matches('^(100|[1-9]?[0-9])%$')`,message="must be a count such as 3, or a share from 0% to 100%"
	// +optional
	MaxOrphans *intstr.IntOrString `json:"maxOrphans,omitempty"`

	// Unreadable names the fields that could not be decoded, and are left at zero.
	Unreadable string `json:"-"`
}

// SecretKeyReference names one key of a Secret in the operator's namespace.
type SecretKeyReference struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key"`
}

// ProviderStatus is as of the latest listing.
type ProviderStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// +optional
	Machines int32 `json:"machines"`
	// Instances counts this cluster's instances that are not terminated, and Orphans those with no Machine.
	//
	// +optional
	Instances int32 `json:"instances"`
	// +optional
	Orphans int32 `json:"orphans"`
}

// Allows reports whether Machines in namespace may use p.
func (p *Provider) Allows(namespace string) bool {
	return slices.Contains(p.Spec.AllowedNamespaces, namespace) || slices.Contains(p.Spec.AllowedNamespaces, "*")
}

// ProviderList is a list of Providers.
//
// +kubebuilder:object:root=true
type ProviderList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Provider `json:"items"`
}
