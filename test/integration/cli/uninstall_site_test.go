package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/uninstall"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// hookUser has exactly the rights of the chart's hook. Every uninstall here runs as it.
const hookUser = "hook"

var firstSite sync.Once

// site is a namespace in the static cluster, where the operator's Deployment asks for two replicas.
// An uninstall acts on the whole cluster, so tests that use a site are not parallel.
type site struct{ *testspace.Space }

func newSite(t *testing.T) *site {
	s := &site{testspace.New(t, static)}
	firstSite.Do(func() {
		s.Kubectl("-n", operatorproc.Namespace, "create", "-f", "../../../config/manager/deployment.yaml")
		s.grantHook()
	})
	s.Patch(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: operatorproc.Namespace, Name: "holdfast"}}, `{"spec": {"replicas": 2}}`)
	return s
}

func (s *site) grantHook() {
	text, err := os.ReadFile("../../../config/chart/files/permissions.yaml")
	require.NoError(s, err)
	var table map[string][]struct {
		Scope, Group            string
		Resources, Names, Verbs []string
	}
	require.NoError(s, yaml.Unmarshal(text, &table))
	rules := map[bool][]rbacv1.PolicyRule{}
	for _, row := range table["uninstall"] {
		own := row.Scope == "own"
		rules[own] = append(rules[own], rbacv1.PolicyRule{APIGroups: []string{row.Group}, Resources: row.Resources, ResourceNames: row.Names, Verbs: row.Verbs})
	}
	wide, own := metav1.ObjectMeta{Name: hookUser}, metav1.ObjectMeta{Name: hookUser, Namespace: operatorproc.Namespace}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: hookUser}}
	for _, obj := range []client.Object{
		&rbacv1.ClusterRole{ObjectMeta: wide, Rules: rules[false]},
		&rbacv1.Role{ObjectMeta: own, Rules: rules[true]},
		&rbacv1.ClusterRoleBinding{ObjectMeta: wide, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: hookUser}},
		&rbacv1.RoleBinding{ObjectMeta: own, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: hookUser}},
	} {
		require.NoError(s, s.API.Create(s.Context(), obj))
	}
	s.awaitRight("list", "nodes")
	s.awaitRight("list", "serviceaccounts")
}

func (s *site) awaitRight(verb, resource string) {
	s.Eventually("the right to "+verb+" "+resource, func() bool {
		_, err := static.Kubectl(s.Context(), "-n", operatorproc.Namespace, "auth", "can-i", verb, resource, "--as", hookUser)
		return err == nil
	})
}

// uninstall returns the changes reported outside other tests' namespaces.
func (s *site) uninstall(edits ...func(*uninstall.Options)) (changes []string, err error) {
	config := rest.CopyConfig(static.Config)
	config.Impersonate.UserName = hookUser
	httpClient, err := rest.HTTPClientFor(config)
	require.NoError(s, err)
	options := uninstall.Options{Namespace: operatorproc.Namespace, StopTimeout: time.Minute, Report: func(change string) { changes = append(changes, change) }}
	options.Client, err = client.New(config, client.Options{Scheme: s.API.Scheme(), Mapper: s.API.RESTMapper()})
	require.NoError(s, err)
	options.Kinds, err = kinds.NewClient(config, httpClient)
	require.NoError(s, err)
	for _, edit := range edits {
		edit(&options)
	}
	err = uninstall.Run(s.Context(), options)
	return slices.DeleteFunc(changes, func(c string) bool { return strings.Contains(c, " test-") && !strings.Contains(c, s.Namespace) }), err
}

func (s *site) replicas() int32 {
	deployment, err := static.Clientset.AppsV1().Deployments(operatorproc.Namespace).Get(s.Context(), "holdfast", metav1.GetOptions{})
	require.NoError(s, err)
	return *deployment.Spec.Replicas
}

func (s *site) setStatus(object, status string) {
	s.Kubectl("patch", object, "--subresource=status", "--type=merge", "--patch", `{"status": `+status+`}`)
}

// create differs from Apply in leaving no copy of the manifest in an annotation.
func (s *site) create(manifests string) {
	cmd := static.KubectlCommand(s.Context(), "create", "-f", "-")
	cmd.Stdin = strings.NewReader("# YAML, though it starts as JSON does.\n" + manifests)
	out, err := cmd.CombinedOutput()
	require.NoError(s, err, "%s", out)
}

// createTemporary makes an object that would block the next test, and deletes it when this one ends.
func (s *site) createTemporary(obj client.Object) {
	s.Create(obj)
	s.Cleanup(func() { assert.NoError(s, s.API.Delete(context.Background(), obj)) })
}
