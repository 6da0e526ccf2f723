package identity

// What the operator creates for itself has LabelManagedBy set to Manager, by which it is found again.
const (
	LabelManagedBy = "app.kubernetes.io/managed-by"
	Manager        = "holdfast"
)
