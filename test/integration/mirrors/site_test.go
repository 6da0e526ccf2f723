package mirrors

import (
	"bytes"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/restore"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

const samples = "../../../config/samples/mirror/"

// With no controller manager, nothing aggregates the sample's ClusterRole.
const networkAccess = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: holdfast-networks}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-networks}
subjects: [{kind: ServiceAccount, namespace: holdfast-system, name: holdfast}]
`

// site is one cluster with the kind and the mirror of config/samples/mirror. Its objects are all in the namespace default.
type site struct {
	*controlplane.ControlPlane
	operator *operatorproc.Operator
	client   client.Client
	id       string
}

func newSite(t *testing.T, cluster *controlplane.ControlPlane, operator *operatorproc.Operator) *site {
	s := &site{ControlPlane: cluster, operator: operator, client: testspace.New(t, cluster).API}
	sample, err := os.ReadFile(samples + "network-crd.yaml")
	require.NoError(t, err)
	require.NoError(t, s.Apply(t.Context(), string(sample)+"---"+networkAccess))
	s.id, _, err = restore.Identify(t.Context(), s.client)
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, s.client.Create(t.Context(), object("Network", "any"), client.DryRunAll))
	})
	return s
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 2*time.Minute, 100*time.Millisecond)
}

func (s *site) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := s.Kubectl(t.Context(), args...)
	require.NoError(t, err)
	return out
}

// startMirror creates the sample mirror, with one more field, and waits until it has stored that many objects.
func (s *site) startMirror(t *testing.T, kubeconfig string, objects int32) {
	s.kubectl(t, "create", "secret", "generic", "vault", "-n", operatorproc.Namespace, "--from-file=kubeconfig="+kubeconfig)
	sample, err := os.ReadFile(samples + "mirror.yaml")
	require.NoError(t, err)
	mirror := &v1alpha1.StateMirror{}
	require.NoError(t, yaml.UnmarshalStrict(sample, mirror))
	mirror.Spec.Sources[0].Fields = append(mirror.Spec.Sources[0].Fields, ".spec.cidr")
	require.NoError(t, s.client.Create(t.Context(), mirror))
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, s.client.Get(t.Context(), client.ObjectKeyFromObject(mirror), mirror))
		require.Equal(c, objects, mirror.Status.Synced, mirror.Status.Conditions)
	})
}

// deleteMirror returns once the operator will copy nothing more.
func (s *site) deleteMirror(t *testing.T) {
	require.True(t, hasWritten(t, s.operator, "networks"))
	require.NoError(t, s.client.Delete(t.Context(), &v1alpha1.StateMirror{ObjectMeta: metav1.ObjectMeta{Name: "networks"}}))
	eventually(t, func(c *assert.CollectT) { require.False(c, hasWritten(t, s.operator, "networks")) })
}

func (s *site) store() *snapshot.Store {
	return &snapshot.Store{Client: stored, Namespace: backups, Mirror: "networks", Cluster: s.id}
}

func (s *site) storedNames(t *testing.T, role string) (names []string) {
	items, err := s.store().List(t.Context())
	require.NoError(t, err)
	for _, item := range items {
		if item.Role() == role {
			names = append(names, item.Name)
		}
	}
	return names
}

// versions returns the resourceVersion of everything that a restore could write.
func (s *site) versions(t *testing.T) (versions []string) {
	for _, kind := range []string{"Network", "Secret", "ConfigMap"} {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(object(kind, "").GroupVersionKind().GroupVersion().WithKind(kind + "List"))
		require.NoError(t, s.client.List(t.Context(), list, client.InNamespace("default")))
		for _, item := range list.Items {
			versions = append(versions, item.ResourceVersion)
		}
	}
	return versions
}

// save stores a Network's state as its mirror would, which is quicker than running one.
func (s *site) save(t *testing.T, network string, state map[string]any) {
	store := s.store()
	from := v1alpha1.SnapshotSource{
		Cluster: s.id, APIVersion: "example.com/v1", Kind: "Network", Namespace: "default", Name: network, UID: string(s.get(t, "Network", network).GetUID()),
	}
	encoded, err := snapshot.Document{Source: from, Fields: []snapshot.Field{{Path: []string{"status", "state"}, Value: state}}}.Encode()
	require.NoError(t, err)
	head, err := store.Head(t.Context(), snapshot.Name(store.Mirror, from))
	require.NoError(t, err)
	_, err = store.Save(t.Context(), head, snapshot.Draft{Source: from, Encoded: encoded}, time.Now())
	require.NoError(t, err)
}

// holdfast requires the exit status, and returns both outputs.
func (s *site) holdfast(t *testing.T, status int, args ...string) string {
	t.Helper()
	binary, err := binaries.Build(t.Context(), "holdfast")
	require.NoError(t, err)
	var out bytes.Buffer
	cmd := exec.CommandContext(t.Context(), binary, append(args, "--kubeconfig", s.Kubeconfig)...)
	// The race detector otherwise sleeps for a second at exit.
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), "GORACE=atexit_sleep_ms=0"), &out, &out
	err = cmd.Run()
	require.Equal(t, status, cmd.ProcessState.ExitCode(), "holdfast %v: %v\n%s", args, err, &out)
	return out.String()
}

func object(kind, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	if obj.SetAPIVersion("v1"); kind == "Network" {
		obj.SetAPIVersion("example.com/v1")
	}
	obj.SetKind(kind)
	obj.SetNamespace("default")
	obj.SetName(name)
	return obj
}

func (s *site) get(t *testing.T, kind, name string) *unstructured.Unstructured {
	t.Helper()
	obj := object(kind, name)
	require.NoError(t, s.client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj))
	return obj
}

// create takes the object's content, but for its identity, as JSON.
func (s *site) create(t *testing.T, kind, name, content string) {
	t.Helper()
	obj := object(kind, name)
	require.NoError(t, obj.UnmarshalJSON([]byte(`{"apiVersion": "`+obj.GetAPIVersion()+`", "kind": "`+kind+`", `+content+`}`)))
	obj.SetNamespace("default")
	obj.SetName(name)
	require.NoError(t, s.client.Create(t.Context(), obj))
}

func (s *site) setStatus(t *testing.T, network, status string) {
	t.Helper()
	require.NoError(t, s.client.Status().Patch(t.Context(), object("Network", network), client.RawPatch(types.MergePatchType, []byte(`{"status": `+status+`}`))))
}

func (s *site) patch(t *testing.T, network, patch string) {
	t.Helper()
	require.NoError(t, s.client.Patch(t.Context(), object("Network", network), client.RawPatch(types.MergePatchType, []byte(patch))))
}
