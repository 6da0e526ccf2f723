// Package providerapi is the HTTP protocol between the operator and a machine provider, with a client
// and a server for it. docs/reference/providers.md describes it. Fields may be added but never renamed or removed.
package providerapi

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
)

// Provider is the four calls. A Client is one, and a server wraps one.
//
// An instance is addressed by its cluster and its Machine's UID, both of which the API server assigns.
// So nothing that a tenant or an agent can write ever chooses the instance that is read or deleted.
type Provider interface {
	// Create launches the Machine's instance, or returns the one that it has or recently had, in
	// whatever state and whatever else the request says.
	Create(ctx context.Context, cluster string, request CreateRequest) (Instance, error)
	// Get fails with CodeNotFound if the Machine has no instance that the provider remembers.
	Get(ctx context.Context, cluster, machineUID string) (Instance, error)
	// List returns one page of the cluster's instances. It fails rather than leave one out.
	List(ctx context.Context, cluster, pageToken string) (Page, error)
	// Delete begins to terminate the instance and returns it. It may be repeated, and fails as Get does.
	Delete(ctx context.Context, cluster, machineUID string) (Instance, error)
}

// Machine identifies the Machine that an instance belongs to.
type Machine struct {
	UID       string `json:"uid"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// CreateRequest asks for an instance.
type CreateRequest struct {
	Machine Machine `json:"machine"`
	// Config is the Machine's providerConfig. Its author is a tenant, whom the provider must not trust.
	Config json.RawMessage `json:"config,omitempty"`
	// Credential is for the agent on the instance. It is secret, and differs from one attempt to the next.
	Credential agentapi.Credential `json:"credential"`
}

// State is where an instance is in its life.
type State string

// The states. Only StateTerminated means gone.
const (
	StatePending     State = "Pending"
	StateRunning     State = "Running"
	StateStopped     State = "Stopped"
	StateTerminating State = "Terminating"
	StateTerminated  State = "Terminated"
)

// Instance is what a provider runs for a Machine.
type Instance struct {
	ID      string  `json:"id"`
	Machine Machine `json:"machine"`
	State   State   `json:"state"`
	// ProviderID is the spec.providerID of a Node on this instance. The operator drains and deletes
	// such a Node, so it must never come from Config.
	ProviderID string   `json:"providerID,omitempty"`
	Addresses  []string `json:"addresses,omitempty"`
}

// Page is part of a listing.
type Page struct {
	Instances []Instance `json:"instances"`
	// NextPageToken is empty on the last page.
	NextPageToken string `json:"nextPageToken,omitempty"`
}

// Code says what kind of failure an Error is.
type Code string

// The codes, with their HTTP statuses.
const (
	// CodeInvalid (400) is a request that will never work, such as a bad Config.
	CodeInvalid Code = "Invalid"
	// CodeUnauthorized (401) is a missing or wrong token.
	CodeUnauthorized Code = "Unauthorized"
	// CodeForbidden (403) means that the provider's own credentials do not allow the call.
	CodeForbidden Code = "Forbidden"
	// CodeNotFound (404) counts only with this code in the body: a proxy's 404 says nothing of an instance.
	CodeNotFound Code = "NotFound"
	// CodeThrottled (429) may come with Retry-After.
	CodeThrottled Code = "Throttled"
	// CodeInternal (500) is any other failure, and any answer that is not of this protocol, except that
	// a bare 401, 403 or 429 keeps its meaning.
	CodeInternal Code = "Internal"
	// CodeNoCapacity (503) is a quota or a shortage.
	CodeNoCapacity Code = "NoCapacity"
	// CodeUnreachable is set by the client when no answer came. The call may still have taken effect.
	CodeUnreachable Code = "Unreachable"
)

// Error is the body of every failure.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// RetryAfter travels as the header of that name.
	RetryAfter time.Duration `json:"-"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// CodeOf returns err's code: "" for nil, and CodeInternal for an error of another type.
func CodeOf(err error) Code {
	if typed, ok := errors.AsType[*Error](err); ok {
		return typed.Code
	}
	if err != nil {
		return CodeInternal
	}
	return ""
}
