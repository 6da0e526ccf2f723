package signals

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

type text = map[string]string

// space is a test's namespace and an outside API of its own. Its Signal and Secret have the namespace's name.
type space struct {
	*testspace.Space
	url string

	mu            sync.Mutex
	status, polls int
	body, token   string
}

func newSpace(t *testing.T) *space {
	s := &space{Space: testspace.New(t, cluster), status: http.StatusOK, body: "[]"}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.polls++; s.token != "" && r.Header.Get("Authorization") != "Bearer "+s.token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.WriteHeader(s.status)
		fmt.Fprint(w, s.body)
	}))
	s.url = server.URL
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Kubectl(context.Background(), "get", "signal", s.Namespace, "-o", "yaml"))
		}
		assert.NoError(t, s.API.DeleteAllOf(context.Background(), &v1alpha1.Signal{}, client.MatchingLabels{"space": s.Namespace}))
		server.Close()
	})
	return s
}

func parallelSpace(t *testing.T) *space {
	t.Parallel()
	return newSpace(t)
}

// fill puts the namespace in place of NS, and the outside API in place of URL.
func (s *space) fill(template string) string {
	return strings.NewReplacer("NS", s.Namespace, "URL", s.url).Replace(template)
}

func (s *space) answer(status int, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status, s.body = status, s.fill(body)
}

func (s *space) requireToken(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.token = token
}

func (s *space) pollCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.polls
}

// throughPolls asserts that invariant holds during five more polls.
func (s *space) throughPolls(what string, invariant func() bool) {
	s.Helper()
	start := s.pollCount()
	s.Eventually("more polls", func() bool {
		require.True(s, invariant(), what)
		return s.pollCount() > start+5
	})
}

// tryToCreate takes YAML, which overrides a Signal that labels the ConfigMaps that the outside API lists.
func (s *space) tryToCreate(name, spec string) (*v1alpha1.Signal, error) {
	s.Helper()
	signal := &v1alpha1.Signal{ObjectMeta: metav1.ObjectMeta{Name: s.fill(name), Labels: text{"space": s.Namespace}}}
	var fields []string
	for key, value := range (text{
		"http": `{url: "URL"}`, "select": "body", "maxAffected": "100%",
		"target": "{apiVersion: v1, kind: ConfigMap, namespaces: [NS], selector: {matchLabels: {space: NS}}}", "effect": "{labels: {state: signalled}}",
	}) {
		if !strings.Contains(spec, key+":") {
			fields = append(fields, key+": "+value)
		}
	}
	require.NoError(s, yaml.Unmarshal([]byte(s.fill("# YAML\n{"+strings.Join(append(fields, spec), ", ")+"}")), &signal.Spec))
	return signal, s.API.Create(s.Context(), signal)
}

func (s *space) signal(spec string) *v1alpha1.Signal {
	s.Helper()
	signal, err := s.tryToCreate("NS", spec)
	require.NoError(s, err)
	return signal
}

// sample applies a file under config/samples, after the replacements.
func (s *space) sample(file string, oldAndNew ...string) {
	s.Helper()
	data, err := os.ReadFile("../../../config/samples/" + file)
	require.NoError(s, err)
	manifest := string(data)
	for pair := range slices.Chunk(oldAndNew, 2) {
		require.Contains(s, manifest, pair[0])
		manifest = strings.ReplaceAll(manifest, pair[0], s.fill(pair[1]))
	}
	s.Apply(manifest)
}

// remove waits until the Signal has gone.
func (s *space) remove(name string) {
	s.Helper()
	require.NoError(s, s.API.Delete(s.Context(), &v1alpha1.Signal{ObjectMeta: metav1.ObjectMeta{Name: s.fill(name)}}))
	s.Eventually("the Signal to go", func() bool { return !s.Get(s.fill(name), &v1alpha1.Signal{}) })
}

// awaitCondition waits for a reason that is about the Signal's present spec, and returns the message.
func (s *space) awaitCondition(signal *v1alpha1.Signal, kind, reason string) (message string) {
	s.Helper()
	s.Eventually(kind+" to have the reason "+reason, func() bool {
		require.True(s, s.Get(signal.Name, signal))
		c := meta.FindStatusCondition(signal.Status.Conditions, kind)
		if c != nil {
			message = c.Message
		}
		return c != nil && c.Reason == reason && c.ObservedGeneration == signal.Generation
	})
	return message
}

func (s *space) secret(name, token string) {
	s.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: operatorproc.Namespace, Name: s.fill(name)}, StringData: text{"token": token}}
	require.NoError(s, client.IgnoreAlreadyExists(s.API.Create(s.Context(), secret.DeepCopy())))
	require.NoError(s, s.API.Update(s.Context(), secret))
}

func (s *space) configMaps(names ...string) {
	s.Helper()
	for _, name := range names {
		s.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: text{"space": s.Namespace, "state": "own"}}})
	}
}

// inState returns the names of the ConfigMaps whose label has that value.
func (s *space) inState(state string) string {
	s.Helper()
	var list corev1.ConfigMapList
	require.NoError(s, s.API.List(s.Context(), &list, client.InNamespace(s.Namespace), client.MatchingLabels{"state": state}))
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return strings.Join(names, " ")
}

func (s *space) awaitSignalled(names string) {
	s.Helper()
	s.Eventually(fmt.Sprintf("the effect on %q", names), func() bool { return s.inState("signalled") == names })
}

// holdfast runs a command that must succeed.
func (s *space) holdfast(line string) string {
	s.Helper()
	var out strings.Builder
	root := cli.New("holdfast")
	root.SetArgs(append(strings.Fields(s.fill(line)), "--kubeconfig", cluster.Kubeconfig, "-n", s.Namespace))
	root.SetOut(&out)
	root.SetErr(&out)
	require.NoError(s, root.ExecuteContext(s.Context()), out.String())
	return out.String()
}
