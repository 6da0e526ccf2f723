package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func TestThePolicyLeavesAnAgentOnlyItsOwnConditions(t *testing.T) {
	t.Parallel()
	m, credential := newMachine(t, "default", "policy")
	agent := clientWith(t, credential.Token)
	try := func(patch string) error {
		return agent.Status().Patch(t.Context(), m.DeepCopy(), client.RawPatch(types.JSONPatchType, []byte("["+patch+"]")), client.DryRunAll)
	}
	add := func(kind string) string {
		return `{"op":"add","path":"/status/conditions/0","value":{"type":"` + kind + `","status":"True"}}`
	}
	const fields, conditions = "nothing in the status but conditions", "the operator's conditions"
	eventually(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, try(`{"op":"add","path":"/status","value":{"phase":"Running"}}`), fields)
	})
	require.NoError(t, try(`{"op":"add","path":"/status","value":{"conditions":[]}},`+add("AgentReady")))

	require.NoError(t, admin.Status().Patch(t.Context(), m, merge(`{"status":{"conditions":[{"type":"Other","status":"True"}]}}`)))
	for _, kind := range append([]string{"READY"}, agentapi.OperatorConditions...) {
		assert.ErrorContains(t, try(add(kind)), conditions, kind)
	}

	require.NoError(t, admin.Status().Patch(t.Context(), m, merge(`{"status":{"phase":"Pending","nodes":["a"],"observedGeneration":1,
		"conditions":[{"type":"Ready","status":"False","observedGeneration":1},{"type":"Launched","status":"True"}]}}`)))
	assert.NoError(t, try(add("Held")))
	assert.NoError(t, try(`{"op":"move","from":"/status/conditions/1","path":"/status/conditions/0"}`), "order means nothing")
	for patch, refusal := range map[string]string{
		`{"op":"replace","path":"/status/conditions/0/status","value":"True"}`: conditions,
		`{"op":"add","path":"/status/conditions/0/message","value":"x"}`:       conditions,
		`{"op":"remove","path":"/status/conditions/1"}`:                        conditions,
		`{"op":"remove","path":"/status/conditions"}`:                          conditions,
		`{"op":"replace","path":"/status/phase","value":"Running"}`:            fields,
		`{"op":"add","path":"/status/providerID","value":"x"}`:                 fields,
		`{"op":"add","path":"/status/nodes/-","value":"b"}`:                    fields,
		`{"op":"remove","path":"/status/nodes"}`:                               fields,
		`{"op":"remove","path":"/status"}`:                                     fields,
	} {
		assert.ErrorContains(t, try(patch), refusal, patch)
	}

	require.NoError(t, admin.Delete(t.Context(), m))
	newMachine(t, m.Namespace, m.Name)
	assert.ErrorContains(t, try(`{"op":"add","path":"/status","value":{"conditions":[]}},`+add("AgentReady")), "its own Machine")
}

func TestAnAccountReachesOnlyItsMachinesStatusAndItsOwnToken(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	// In the operator's namespace, an account's two Roles meet.
	m, credential := newMachine(t, operatorNamespace, "mine")
	other, theirs := newMachine(t, operatorNamespace, "theirs")
	namesake, _ := newMachine(t, "default", "mine")
	require.NoError(t, accounts.Ensure(ctx, m), "a second time")
	agent := clientWith(t, credential.Token)
	token := func(name agentapi.Name) error {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
		return agent.SubResource("token").Create(ctx, account, &authenticationv1.TokenRequest{})
	}
	beat := merge(`{"status":{"conditions":[{"type":"AgentReady","status":"True"}]}}`)
	eventually(t, func(c *assert.CollectT) {
		assert.NoError(c, agent.Status().Patch(ctx, m, beat))
		assert.NoError(c, token(credential.ServiceAccount))
	})
	for what, err := range map[string]error{
		"another's status":    agent.Status().Patch(ctx, other, beat),
		"a namesake's status": agent.SubResource("status").Get(ctx, namesake, &v1alpha1.Machine{}),
		"another's token":     token(theirs.ServiceAccount),
		"its spec":            agent.Patch(ctx, m, merge(`{"spec":{"terminationGracePeriod":"9d"}}`)),
		"deletion":            agent.Delete(ctx, m),
		"a list":              agent.List(ctx, &v1alpha1.MachineList{}, client.InNamespace(m.Namespace)),
	} {
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
		assert.ErrorContains(t, err, "cannot", "%s: refused by RBAC, not by the policy", what)
	}
}

func TestRolesGoWithTheirOwnersAndRevokingEndsTokens(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	m, credential := newMachine(t, "default", "revoked")
	name := credential.ServiceAccount.Name
	var account corev1.ServiceAccount
	require.NoError(t, admin.Get(ctx, client.ObjectKey{Namespace: operatorNamespace, Name: name}, &account))
	assert.Equal(t, "holdfast", account.Labels["app.kubernetes.io/managed-by"])

	// What a crash left out is made by the next call.
	require.NoError(t, admin.Delete(ctx, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: operatorNamespace, Name: name + "-token"}}))
	require.NoError(t, accounts.Ensure(ctx, m))
	for key, owner := range map[client.ObjectKey]types.UID{
		{Namespace: m.Namespace, Name: name}: m.UID, {Namespace: operatorNamespace, Name: name + "-token"}: account.UID,
	} {
		for _, object := range []client.Object{&rbacv1.Role{}, &rbacv1.RoleBinding{}} {
			require.NoError(t, admin.Get(ctx, key, object))
			require.Len(t, object.GetOwnerReferences(), 1)
			assert.Equal(t, owner, object.GetOwnerReferences()[0].UID)
		}
	}

	require.NoError(t, accounts.Revoke(ctx, m))
	require.NoError(t, accounts.Revoke(ctx, m), "a second time")
	agent := clientWith(t, credential.Token)
	eventually(t, func(c *assert.CollectT) {
		err := agent.SubResource("status").Get(ctx, m, &v1alpha1.Machine{})
		assert.True(c, apierrors.IsUnauthorized(err), "%v", err)
	})
}
