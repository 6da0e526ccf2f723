// Package restore tests `holdfast state` on what the real operator stored, with real API servers.
package restore

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

// With no controller manager, nothing aggregates the sample's ClusterRole.
const networkAccess = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: holdfast-networks}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdfast-networks}
subjects: [{kind: ServiceAccount, namespace: holdfast-system, name: holdfast}]
`

// site is one cluster. Its objects are all in the namespace default.
type site struct {
	*controlplane.ControlPlane
	client client.Client
	id     string
}

func startSite(t *testing.T) *site {
	log.SetLogger(logr.Discard())
	cp, err := controlplane.Start(t.Context(), controlplane.Options{NoControllerManager: true})
	require.NoError(t, err)
	t.Cleanup(func() { _ = cp.Stop() })
	s := &site{ControlPlane: cp}
	s.client, err = client.New(cp.Config, client.Options{})
	require.NoError(t, err)
	s.kubectl(t, "apply", "-f", config(t, "samples/mirror/network-crd.yaml"))
	s.id = s.kubectl(t, "get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}")
	eventually(t, func(c *assert.CollectT) {
		require.True(c, apiServes(t, s))
	})
	return s
}

func apiServes(t *testing.T, s *site) bool {
	return client.IgnoreNotFound(s.client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "any"}, object("Network", "any"))) == nil
}

func config(t *testing.T, path string) string {
	root, err := binaries.Root(t.Context())
	require.NoError(t, err)
	return filepath.Join(root, "config", path)
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 2*time.Minute, 200*time.Millisecond)
}

func (s *site) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := s.Kubectl(t.Context(), args...)
	require.NoError(t, err)
	return out
}

// mirrorTo runs the sample mirror, with one more field, until it has stored that many objects.
func (s *site) mirrorTo(t *testing.T, kubeconfig, objects string) {
	require.NoError(t, s.Apply(t.Context(), networkAccess))
	operator, err := operatorproc.Start(t.Context(), s.ControlPlane, operatorproc.Options{})
	require.NoError(t, err)
	defer operator.Kill()
	s.kubectl(t, "create", "secret", "generic", "vault", "-n", operatorproc.Namespace, "--from-file=kubeconfig="+kubeconfig)
	require.NoError(t, s.Apply(t.Context(), s.kubectl(t, "patch", "--local", "-f", config(t, "samples/mirror/mirror.yaml"), "-o", "yaml",
		"--type=json", "-p", `[{"op": "add", "path": "/spec/sources/0/fields/-", "value": ".spec.cidr"}]`)))
	_, err = s.Kubectl(t.Context(), "wait", "statemirror/networks", "--for=jsonpath={.status.synced}="+objects, "--timeout=2m")
	require.NoError(t, err, operator.Tail())
}

// store saves a Network's state as its mirror would, which is quicker than running one.
func (s *site) store(t *testing.T, vault *site, network string, state map[string]any) {
	c, closeIdle, err := snapshot.Connect(vault.Config)
	require.NoError(t, err)
	defer closeIdle()
	store := &snapshot.Store{Client: c, Namespace: "backups", Mirror: "networks", Cluster: s.id}
	source := v1alpha1.SnapshotSource{
		Cluster: s.id, APIVersion: "example.com/v1", Kind: "Network", Namespace: "default", Name: network, UID: string(s.get(t, "Network", network).GetUID()),
	}
	encoded, err := snapshot.Document{Source: source, Fields: []snapshot.Field{{Path: []string{"status", "state"}, Value: state}}}.Encode()
	require.NoError(t, err)
	head, err := store.Head(t.Context(), snapshot.Name(store.Mirror, source))
	require.NoError(t, err)
	_, err = store.Save(t.Context(), head, snapshot.Draft{Source: source, Encoded: encoded}, time.Now())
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
