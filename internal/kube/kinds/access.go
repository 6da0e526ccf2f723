package kinds

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

// aggregationLabel marks a ClusterRole whose rules the operator gets.
const aggregationLabel = "holdfast.dev/aggregate-to-operator"

// PatchStatus is for Require, and stands for the verb patch on the status subresource. It must come last.
const PatchStatus = "patch-status"

// Require checks that we have all of verbs on kind in each of namespaces, where none means the whole
// cluster. If not, the Problem's message has the ClusterRole to add.
func (c *Client) Require(ctx context.Context, kind Kind, namespaces []string, verbs ...string) error {
	for _, namespace := range OrAll(namespaces) {
		for _, verb := range verbs {
			asked := &authorizationv1.ResourceAttributes{Group: kind.Resource.Group, Resource: kind.Resource.Resource, Namespace: namespace, Verb: verb}
			if verb == PatchStatus {
				asked.Verb, asked.Subresource = "patch", "status"
			}
			review, err := c.access.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked},
			}, metav1.CreateOptions{})
			if err != nil {
				return fmt.Errorf("check our access to %s: %w", kind.Resource.GroupResource(), err)
			}
			if !review.Status.Allowed {
				return forbidden(kind, verb, verbs)
			}
		}
	}
	return nil
}

// forbidden is the Problem of lacking one of the verbs that we need on kind.
func forbidden(kind Kind, verb string, needed []string) error {
	resource, last := kind.Resource.GroupResource(), needed[len(needed)-1]
	rule := func(name string, verbs ...string) string {
		return fmt.Sprintf(`{"apiGroups": [%q], "resources": [%q], "verbs": ["%s"]}`, resource.Group, name, strings.Join(verbs, `", "`))
	}
	rules := rule(resource.Resource, needed...)
	if last == PatchStatus {
		rules = rule(resource.Resource, needed[:len(needed)-1]...) + ", " + rule(resource.Resource+"/status", "patch")
	}
	if verb == PatchStatus {
		verb = "patch the status of"
	}
	// The manifest is one line, so that it survives an Event and a table.
	return requeue.Waiting(ReasonForbidden, fmt.Sprintf(
		`holdfast may not %s %s. Apply this ClusterRole: {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", `+
			`"metadata": {"name": "holdfast-%s-%s", "labels": {%q: "true"}}, "rules": [%s]}`,
		verb, resource, last, resource, aggregationLabel, rules))
}
