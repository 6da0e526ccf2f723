package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// StateSnapshot is the stored state of one object, or one part of a large one. It is plain data: no
// controller runs for it at the destination, so it has no status.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=holdfast
// +kubebuilder:printcolumn:name=Role,type=string,JSONPath=`.metadata.labels.holdfast\.dev/role`
// +kubebuilder:printcolumn:name=Kind,type=string,JSONPath=.spec.source.kind
// +kubebuilder:printcolumn:name=Source Namespace,type=string,JSONPath=.spec.source.namespace
// +kubebuilder:printcolumn:name=Source,type=string,JSONPath=.spec.source.name
// +kubebuilder:printcolumn:name=Bytes,type=integer,JSONPath=.spec.size
// +kubebuilder:printcolumn:name=Taken,type=date,JSONPath=.spec.takenAt
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=.spec.source.cluster,priority=1
type StateSnapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="!(has(self.data) && has(self.parts))",message="a snapshot has data or parts, not both"
	Spec StateSnapshotSpec `json:"spec"`
}

// StateSnapshotSpec is described in docs/reference/mirrors.md. A part has only FormatVersion and Data.
type StateSnapshotSpec struct {
	// +kubebuilder:validation:Minimum=1
	FormatVersion int32 `json:"formatVersion"`
	// +optional
	Source SnapshotSource `json:"source,omitzero"`
	// +optional
	TakenAt Timestamp `json:"takenAt,omitempty"`

	// Checksum and Size are those of the document before compression.
	//
	// +optional
	Checksum string `json:"checksum,omitempty"`
	// +optional
	Size int64 `json:"size,omitempty"`
	// OnlyReferences is set if every chosen field was empty.
	//
	// +optional
	OnlyReferences bool `json:"onlyReferences,omitempty"`

	// Data is the document in gzip, unless that is split into Parts, which are named in order.
	//
	// +optional
	Data []byte `json:"data,omitempty"`
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Parts []string `json:"parts,omitempty"`
}

// SnapshotSource is the object that a snapshot was taken of.
type SnapshotSource struct {
	// Cluster is the UID of its cluster's kube-system namespace.
	Cluster    string `json:"cluster"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

// StateSnapshotList is a list of snapshots.
//
// +kubebuilder:object:root=true
type StateSnapshotList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []StateSnapshot `json:"items"`
}
