package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/holdfast-operator/holdfast/internal/settings"
)

// right is access that holds need, but without which the operator still starts.
type right struct {
	group, resource string
	verbs           []string
	clusterScoped   bool
	// loss is what happens without it.
	loss string
}

var watchVerbs = []string{"get", "list", "watch"}

var optionalRights = []right{
	{"apps", "deployments", watchVerbs, false, "a Deployment's label and annotations have no effect"},
	{"apps", "daemonsets", watchVerbs, false, "a DaemonSet's label and annotations have no effect"},
	{"", "namespaces", watchVerbs, true, "a Namespace's label and annotations have no effect"},
	{"apps", "replicasets", []string{"get"}, false, "it cannot tell that a Deployment's rollout was undone"},
	{"apps", "controllerrevisions", []string{"list"}, false, "it cannot tell that a DaemonSet's rollout was undone"},
	{"", "pods", []string{"delete"}, false, "a pod whose owner or namespace was deleted may stay long after its hold"},
}

// reviewRights asks the API server what the operator's account may do. An install that is limited to namespaces
// has the same Role in each, and no right outside them.
func (g *gatherer) reviewRights(ctx context.Context) {
	if g.err != nil || g.operator.found == nil {
		return
	}
	account := object{"ServiceAccount", g.operatorNamespace, cmp.Or(g.operator.found.Spec.Template.Spec.ServiceAccountName, "default")}
	namespace := firstWatchedNamespace(g.operator.found)
	for _, r := range optionalRights {
		if r.clusterScoped && namespace != "" {
			continue
		}
		var lacking []string
		for _, verb := range r.verbs {
			review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + account.Namespace + ":" + account.Name,
				Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + account.Namespace, "system:authenticated"},
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Group: r.group, Resource: r.resource, Verb: verb},
			}}
			if err := g.client.Create(ctx, review); !g.accept(account, err) {
				if g.err == nil {
					g.unread[len(g.unread)-1].Message = "you may not create SubjectAccessReviews, so the operator's permissions were not checked"
				}
				return
			}
			if !review.Status.Allowed {
				lacking = append(lacking, verb)
			}
		}
		if r.verbs = lacking; len(lacking) > 0 {
			g.denied = append(g.denied, r)
		}
	}
}

// firstWatchedNamespace returns "" unless the operator is limited to namespaces.
func firstWatchedNamespace(d *appsv1.Deployment) string {
	for _, container := range d.Spec.Template.Spec.Containers {
		args := strings.Join(slices.Concat(container.Command, container.Args), " ")
		if _, rest, found := strings.Cut(args, "--watch-namespaces"); found {
			if names := strings.FieldsFunc(rest, func(r rune) bool { return strings.ContainsRune("=, ", r) }); len(names) > 0 && names[0][0] != '-' {
				return names[0]
			}
		}
	}
	return ""
}

func (e *exam) checkRights(s settings.Settings) {
	if !s.Features.Holds {
		return
	}
	o := object{"Deployment", e.operatorNamespace, operatorName}
	restart := e.run.Kubectl("rollout", "restart", o.ref(), "-n", o.Namespace)
	for _, r := range e.denied {
		e.add(warning, "PermissionMissing", o, "the operator may not "+strings.Join(r.verbs, ", ")+" "+r.resource+", so "+r.loss,
			"install this version's roles: "+e.installWith("default", "features.holds=true")+"; then "+restart)
	}
}
