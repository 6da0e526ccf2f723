package mirrors

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

func TestDriftIsRepaired(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	patch := func(obj client.Object, text string) error {
		return stored.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(text)))
	}
	damages := map[string]func(head, secret client.Object) error{
		"deleted":        func(head, _ client.Object) error { return stored.Delete(t.Context(), head) },
		"altered":        func(head, _ client.Object) error { return patch(head, `{"spec": {"data": "AAAA"}}`) },
		"no-integer":     func(head, _ client.Object) error { return patch(head, `{"spec": {"size": 1.0000000001}}`) }, // The API server accepts it.
		"unlabelled":     func(head, _ client.Object) error { return patch(head, `{"metadata": {"labels": null}}`) },
		"altered-secret": func(_, secret client.Object) error { return patch(secret, `{"stringData": {"key": "forged"}}`) },
		"deleted-secret": func(_, secret client.Object) error { return stored.Delete(t.Context(), secret) },
	}
	for name := range damages {
		r.secret(name, "one")
		r.network(name, "first", "Secret/"+name)
	}
	// The second round shows that the same damage is found again after its repair.
	for range 2 {
		for name, damage := range damages {
			secret := &corev1.Secret{}
			secret.Namespace, secret.Name = backups, r.awaitState(name, "first").References[0].Secret
			require.NoError(t, damage(r.head(name), secret))
		}
		r.awaitCount(snapshot.RoleCurrent, len(damages))
		for name := range damages {
			content := r.awaitState(name, "first")
			assert.Equal(t, "one", string(content.Secrets[content.References[0].Secret].Data["key"]), name)
		}
	}
}

// If the operator read the source first and was then frozen, it would later overwrite what a new leader has stored.
func TestTheSourceIsReadAfterTheSnapshotThatItReplaces(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	obj := r.network("a", "first")
	r.awaitState("a", "first")
	r.awaitPolls()
	changed := obj.DeepCopy()
	r.link.beforeRead.Store(new(func() {
		assert.NoError(t, r.API.Patch(t.Context(), changed, client.RawPatch(types.MergePatchType, []byte(`{"status": {"state": "third"}}`))))
	}))
	r.set(obj, "second")
	r.awaitState("a", "third")
	assert.EqualValues(t, 2, r.link.writes.Load())
}

func TestAKubeconfigIsRefusedOrRotated(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.signIn(clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{Command: "false", APIVersion: "client.authentication.k8s.io/v1"}})
	r.start().network("a", "first")
	assert.Contains(t, r.awaitReason("InvalidKubeconfig"), "exec plugin")
	assert.Zero(t, r.link.lists.Load())
	r.signIn(clientcmdapi.AuthInfo{Token: "expired"})
	r.awaitReason("DestinationForbidden")
	r.signIn(clientcmdapi.AuthInfo{Token: token})
	r.awaitState("a", "first")
	r.awaitReason("Mirroring")
}

// The destination runs an operator too, with a mirror and objects of the same names.
func TestClustersShareADestinationThatMirrorsToItself(t *testing.T) {
	t.Parallel()
	far := newRig(t).start()
	require.NoError(t, destination.Apply(t.Context(), `
{apiVersion: v1, kind: Namespace, metadata: {name: `+far.Namespace+`}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: backups, name: local}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-mirror}
subjects: [{kind: ServiceAccount, namespace: holdfast-system, name: holdfast}]
`))
	space := testspace.New(t, destination)
	space.Namespace = far.Namespace
	local := rigIn(space, far.mirror.Name)
	local.mirror.Spec.Destination.KubeconfigSecretRef = nil
	local.start()

	far.secret("login", "same")
	local.secret("login", "same")
	far.network("a", "far", "Secret/login")
	obj := local.network("a", "local", "Secret/login")
	far.awaitState("a", "far")
	local.awaitState("a", "local")
	local.set(obj, "dropped")
	local.awaitCount(snapshot.RoleSecret, 0)
	assert.Equal(t, "far", stateOf(far.load("a")))
}

func TestADestinationThatIsDownAtStartBlocksNothingAndCatchesUp(t *testing.T) {
	r := newRig(t).start()
	healthy := rigIn(r.Space, r.Namespace+"-healthy").start()
	r.secret("login", "one")
	r.network("still", "first", "Secret/login")
	obj := r.network("a", "first")
	for _, name := range []string{"still", "a"} {
		r.awaitState(name, "first")
		healthy.awaitState(name, "first")
	}
	before := r.link.writes.Load()

	whileOperatorIsDown(t, func() {
		r.link.down.Store(true)
		r.set(obj, "second")
	})
	healthy.awaitState("a", "second")
	r.awaitReason("DestinationUnreachable")
	r.awaitStatus("a backlog with an age", func(s v1alpha1.StateMirrorStatus) bool { return s.Backlog == 2 && s.BacklogSince != nil })
	r.Eventually("the backlog's age in the metrics", func() bool {
		metrics, err := operator.Metrics(t.Context())
		require.NoError(t, err)
		return metrics.Select("holdfast_mirror_backlog_age_seconds", `mirror="`+r.mirror.Name+`"`).Sum() > 0
	})

	r.link.down.Store(false)
	r.awaitState("a", "second")
	r.awaitStatus("no backlog", func(s v1alpha1.StateMirrorStatus) bool { return s.Synced == 2 && s.BacklogSince == nil })
	assert.Equal(t, before+1, r.link.writes.Load(), "a restart rewrites nothing that is unchanged")
}

// Each mirror is blocked at another of its writes when the operator is killed. The writes are the reservation, a
// Secret, any parts and the snapshot, and then those that prune. Only one has parts, which are slow to store.
func TestKillingTheOperatorAtAnyWriteLeavesAWholeSnapshot(t *testing.T) {
	cases := []struct {
		allowed     int64
		state, want string
	}{{0, "new", "old"}, {1, "new", "old"}, {2, "new", "old"}, {3, noise(520 << 10), "old"}, {3, "new", "new"}}
	var rigs []*rig
	for _, c := range cases {
		r := newRig(t).start()
		r.secret("old", "old")
		r.secret("new", "new")
		obj := r.network("a", "old", "Secret/old")
		r.awaitState("a", "old")
		r.link.allowance.Store(c.allowed)
		r.set(obj, c.state, "Secret/new")
		rigs = append(rigs, r)
	}
	for _, r := range rigs {
		r.Eventually("a blocked write", func() bool { return r.link.blocked.Load() > 0 })
	}
	whileOperatorIsDown(t, func() {
		for i, r := range rigs {
			content := r.load("a")
			assert.Equal(t, cases[i].want, string(content.Secrets[content.References[0].Secret].Data["key"]), "case %d", i)
			assert.Equal(t, cases[i].want, fmt.Sprintf("%.20s", stateOf(content)), "case %d: the state must match the Secret", i)
			r.link.allowance.Store(math.MaxInt64)
		}
	})
	for i, r := range rigs {
		r.awaitState("a", cases[i].state)
		r.awaitCount(snapshot.RoleSecret, 1)
	}
}
