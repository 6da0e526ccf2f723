package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Timestamp is an RFC 3339 time. It is a string because the API server accepts times that metav1.Time
// cannot decode, and one of those from one agent would make the list of all Machines unreadable.
//
// +kubebuilder:validation:Format=date-time
// +kubebuilder:validation:MaxLength=64
type Timestamp string

// NewTimestamp drops the fraction of a second.
func NewTimestamp(t time.Time) Timestamp { return Timestamp(t.UTC().Format(time.RFC3339)) }

// Time returns the zero time for a value that is empty or cannot be parsed.
func (t Timestamp) Time() time.Time {
	parsed, _ := time.Parse(time.RFC3339Nano, string(t))
	return parsed
}

// Condition returns the condition of that type, or nil.
func (m *Machine) Condition(kind string) *MachineCondition {
	for i := range m.Status.Conditions {
		if m.Status.Conditions[i].Type == kind {
			return &m.Status.Conditions[i]
		}
	}
	return nil
}

// Is reports whether the condition of that type is True.
func (m *Machine) Is(kind string) bool {
	c := m.Condition(kind)
	return c != nil && c.Status == metav1.ConditionTrue
}

// ProviderName is empty for an unmanaged Machine.
func (m *Machine) ProviderName() string {
	if m.Spec.ProviderRef == nil {
		return ""
	}
	return m.Spec.ProviderRef.Name
}

// Set returns the reference to the MachineSet that controls m, or nil.
func (m *Machine) Set() *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(m)
	if owner == nil || owner.Kind != "MachineSet" || owner.APIVersion != GroupVersion.String() {
		return nil
	}
	return owner
}
