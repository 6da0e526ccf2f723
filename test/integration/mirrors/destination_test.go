package mirrors

import (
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
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

func TestDriftIsRepaired(t *testing.T) {
	t.Parallel()
	r := newRig(t).start()
	r.secret("login", "one")
	r.network("a", "first", "Secret/login")
	secret := &corev1.Secret{}
	secret.Namespace, secret.Name = backups, r.awaitState("a", "first").References[0].Secret
	patch := func(obj client.Object, text string) error {
		return stored.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(text)))
	}
	for _, damage := range []func() error{
		func() error { return stored.Delete(t.Context(), r.head("a")) },
		func() error { return patch(r.head("a"), `{"spec": {"data": "AAAA"}}`) },
		func() error { return patch(r.head("a"), `{"spec": {"size": 1.0000000001}}`) }, // stored, though no integer
		func() error { return patch(r.head("a"), `{"metadata": {"labels": null}}`) },
		func() error { return patch(secret, `{"stringData": {"key": "forged"}}`) },
		func() error { return stored.Delete(t.Context(), secret) },
	} {
		require.NoError(t, damage())
		r.awaitCount(snapshot.RoleCurrent, 1)
		assert.Equal(t, "one", string(r.awaitState("a", "first").Secrets[secret.Name].Data["key"]))
	}
}

// Had the operator been frozen here, what it read earlier would overwrite what its successor has stored.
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
	require.NoError(t, destination.Apply(t.Context(), networks+`
---
{apiVersion: v1, kind: Namespace, metadata: {name: `+far.Namespace+`}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: backups, name: local}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdfast-mirror}
subjects: [{kind: ServiceAccount, namespace: holdfast-system, name: holdfast}]
`))
	second, err := operatorproc.Start(t.Context(), destination, operatorproc.Options{Settings: quick})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, second.Stop()) })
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

// Each operator gets one write through and is killed during the next, until the change is complete.
func TestKillingTheOperatorAtAnyWriteLeavesAWholeSnapshot(t *testing.T) {
	r := newRig(t).start()
	r.secret("old", "old")
	r.secret("new", "new")
	obj := r.network("a", "old", "Secret/old")
	r.awaitState("a", "old")

	large := noise(520 << 10)
	r.link.allowance.Store(0)
	r.set(obj, large, "Secret/new")
	// The writes are the reservation, a Secret, two parts and the snapshot, and then those that prune.
	for write, want := range []string{"old", "old", "old", "old", "old", "new"} {
		r.Eventually("a parked write", func() bool { return r.link.parked.Load() > int64(write) })
		whileOperatorIsDown(t, func() {
			content := r.load("a")
			assert.Equal(t, want, string(content.Secrets[content.References[0].Secret].Data["key"]), "write %d", write)
			assert.True(t, stateOf(content) == map[string]string{"old": "old", "new": large}[want], "write %d", write) //nolint:testifylint // Equal would print megabytes.
			r.link.allowance.Store(map[string]int64{"old": 1, "new": math.MaxInt64}[want])
		})
	}
	r.awaitCount(snapshot.RoleSecret, 1)
	r.awaitState("a", large)
}
