package cli

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

const protect = `holdfast.dev/protect: "true"`

func TestStatusKeepsKubectlsHabits(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "status")
	out, stderr, status := s.run("status")
	assert.Equal(t, []any{"", "No resources found in status namespace.\n", 0}, []any{out, stderr, status})
	assert.JSONEq(t, `{"kind": "List", "items": []}`, s.ok("status", "-o", "json"))

	s.createPod("plain", "")
	s.createPod("idle", protect)
	s.login(s.createPod("busy", protect+", team: ml"))
	s.awaitState("idle", "Idle")

	assert.Regexp(t, `^NAME +STATE +WHO +SINCE +DEADLINE +LAST-ACTIVE\nbusy +Held +local user .*\nidle +Idle +<none>.*\n$`, s.ok("status"))
	assert.Regexp(t, `(?m)^status +busy +Held .* node-1 .*in use`, s.ok("status", "-A", "-o", "wide"))
	assert.Regexp(t, `^busy .*\n$`, s.ok("status", "-l", "team=ml", "--no-headers"))
	assert.Equal(t, "pod/busy\npod/plain\n", s.ok("status", "po", "busy", "plain", "-o", "name"))
	assert.Contains(t, s.ok("status", "po/plain", "-o", "yaml"), "state: NotOptedIn")
	assert.Contains(t, s.fails("status", "pod/absent"), `pod "absent" not found`)
	assert.Contains(t, s.fails("status", "-o", "xml"), "use one of json")

	assert.EqualError(t, s.command("status", "pod/absent").Run(), "exit status 1")

	plugin := filepath.Join(t.TempDir(), "kubectl_complete-holdfast")
	require.NoError(t, os.Symlink(binary, plugin))
	words, err := exec.CommandContext(t.Context(), plugin, "why", "--kubeconfig", s.kubeconfig, "-n", s.name, "po/b").Output()
	require.NoError(t, err)
	assert.Equal(t, "po/busy\n:4\n", string(words))
}

func TestWatchSurvivesDroppedConnections(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "watch")
	pod := s.createPod("dev", protect)
	address, drop := relay(t, strings.TrimPrefix(cluster.Config.Host, "https://"))
	host, _, err := net.SplitHostPort(strings.TrimPrefix(cluster.Config.Host, "https://"))
	require.NoError(t, err)
	watch := s.start("status", "--watch", "--server", "https://"+address, "--tls-server-name", host)
	watch.await(`dev +Idle`)
	s.login(pod)
	watch.await(`dev +Held`)
	drop()
	s.kubectl("delete", "pod", "dev")
	watch.await(`dev +Gone`)
	assert.Equal(t, 1, strings.Count(watch.String(), "NAME"))
}

// relay forwards connections to target. drop cuts those that are open.
func relay(t *testing.T, target string) (address string, drop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var mu sync.Mutex
	var open []net.Conn
	drop = func() {
		mu.Lock()
		defer mu.Unlock()
		for _, conn := range open {
			_ = conn.Close()
		}
	}
	t.Cleanup(func() { _ = listener.Close(); drop() })
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", target)
			if err != nil {
				_ = in.Close()
				continue
			}
			mu.Lock()
			open = append(open, in, out)
			mu.Unlock()
			go func() { _, _ = io.Copy(in, out) }()
			go func() { _, _ = io.Copy(out, in) }()
		}
	}()
	return listener.Addr().String(), drop
}

func (s space) evict(name string) error {
	return cluster.Clientset.PolicyV1().RESTClient().Post().AbsPath("/api/v1/namespaces", s.name, "pods", name, "eviction").
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: name}}).MaxRetries(0).Do(s.Context()).Error()
}

func TestWhyGivesCommandsThatUnblockTheDrain(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "why")
	s.createPod("db", "app: db")
	assert.Contains(t, s.ok("why", "pod/db"), "Nothing blocks the eviction of pod/db. It is not opted in")
	s.kubectl("create", "pdb", "db", "--selector", "app=db", "--min-available", "1")
	s.login(s.createPod("dev", protect))
	require.True(t, apierrors.IsTooManyRequests(s.evict("dev")))
	require.True(t, apierrors.IsTooManyRequests(s.evict("db")))
	s.await("Deadline: ", "why", "pod", "dev")

	out := s.ok("why", "node/"+node.Name)
	assert.Contains(t, out, "Pod why/dev is held.")
	assert.Contains(t, out, "Pod why/db is covered by PodDisruptionBudget db, which allows no disruption.")
	assert.Contains(t, s.fails("why", "node/absent"), "not found")

	type step struct{ Command string }
	answer := decode[struct{ Blockers []struct{ Next []step } }](t, s.ok("why", "dev", "-o", "json"))
	require.Len(t, answer.Blockers, 1)
	require.Len(t, answer.Blockers[0].Next, 2)
	follow := func(next step) string { return s.ok(strings.Fields(next.Command)[1:]...) }
	assert.Contains(t, follow(answer.Blockers[0].Next[1]), "extended: the drain waits until")
	require.Eventually(t, func() bool {
		out, _, _ := s.run("status", "dev", "-o", "json")
		drain := decode[struct {
			Drain struct{ Since, Deadline time.Time }
		}](t, out).Drain
		return drain.Deadline.Sub(drain.Since) == 90*time.Minute
	}, patience, tick)
	assert.Equal(t, "pod/dev released once\n", follow(answer.Blockers[0].Next[0]))
	s.await("Nothing blocks", "why", "dev")
	require.Eventually(t, func() bool { return s.evict("dev") == nil }, patience, tick)
}

func TestReleaseAndExtend(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "edit")
	s.login(s.createPod("dev", protect))
	annotation := func(name string) string { return s.readyPod("dev").Annotations[name] }

	assert.Equal(t, "pod/dev released (dry run)\n", s.ok("release", "dev", "--dry-run"))
	assert.Equal(t, "pod/dev released (server dry run)\n", s.ok("release", "dev", "--dry-run=server"))
	assert.Empty(t, annotation("holdfast.dev/release"))

	var people sync.WaitGroup
	for range 4 {
		people.Go(func() {
			_, stderr, status := s.run("extend", "dev", "--by", "15m")
			assert.Zero(t, status, stderr)
		})
	}
	people.Wait()
	assert.Equal(t, "2h", annotation("holdfast.dev/drain-deadline"))
	assert.Contains(t, s.fails("extend", "dev", "--by", "1d"), "the most you can add is --by 1h")
	assert.Contains(t, s.fails("extend", "dev", "--by", "30"), "has no unit")

	assert.Contains(t, s.fails("release", "absent", "dev"), `"absent" not found`)
	s.awaitState("dev", "Released")
	s.kubectl("annotate", "pod", "dev", "login-protector.cybozu.io/no-pdb=true")
	assert.Equal(t, "pod/dev release undone\n", s.ok("release", "--undo", "pod/dev"))
	s.awaitState("dev", "Held")
}

func TestReleaseOnceLeavesLaterWorkProtected(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "once")
	pod := s.createPod("dev", protect)
	session := s.login(pod)
	editor := s.tenant("edit")
	assert.Contains(t, editor.fails("release", "dev", "--once", "--undo"), "not both")

	assert.Equal(t, "pod/dev released once\n", editor.ok("release", "dev", "--once"))
	s.awaitState("dev", "Released")
	assert.Contains(t, editor.fails("extend", "dev", "--by", "1m"), "--undo")
	assert.Equal(t, "pod/dev release undone\n", editor.ok("release", "dev", "--undo"))
	s.awaitState("dev", "Held")

	assert.Contains(t, editor.all("release", "dev"), "a release lasts until --undo")
	s.kubectl("annotate", "pod", "dev", "login-protector.cybozu.io/no-pdb=true")
	assert.Contains(t, editor.all("doctor"), "releases it for good")
	assert.Equal(t, "pod/dev released once\n", editor.ok("release", "dev", "--once"))
	assert.NotContains(t, editor.all("doctor"), "releases it for good")
	session.Logout()
	s.awaitState("dev", "Idle")
	s.login(pod)
}

func TestIdleTerminalsAndAHoldsAgeLimitAreShown(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "limits")
	s.login(s.createPod("old", protect))
	s.login(s.createPod("quiet", protect))
	s.kubectl("annotate", "pod", "old", "holdfast.dev/max-hold=1s")
	s.kubectl("annotate", "pod", "quiet", "holdfast.dev/idle-timeout=1s")

	s.await("The hold reached its maximum age", "why", "old")
	assert.Equal(t, "MaxHold", s.ok("status", "old", "-o", "jsonpath={.drain.cause}"))
	assert.Contains(t, s.ok("extend", "old", "--by", "1h"), "extended: the hold may last until")
	require.Eventually(t, func() bool {
		drain := decode[struct{ Drain hold.Drain }](t, s.ok("status", "old", "-o", "json")).Drain
		return drain.Deadline.Sub(drain.Since) == 2*time.Hour
	}, patience, tick)

	s.await("Terminal", "status", "quiet", "-o", "jsonpath={.idleTerminals[0].kind}")
	assert.Regexp(t, `quiet +Idle,Open +local user`, s.ok("status"))
	for _, subject := range []string{"pod/quiet", "node/" + node.Name} {
		assert.Contains(t, s.ok("why", subject), "evicting pod limits/quiet would end an idle terminal: local user")
	}
}

func TestRolloutStatusNamesHeldPodsAndEndsWithTheRollout(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "rollout")
	require.NoError(t, cluster.Apply(t.Context(), fmt.Sprintf(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {namespace: rollout, name: dev}
spec:
  replicas: 2
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: dev}}
  template: {metadata: {labels: {app: dev}}, spec: %s}`, podSpec)))
	assert.Contains(t, s.fails("rollout", "status", "sts/dev"), "is not opted in")
	s.kubectl("label", "sts/dev", "holdfast.dev/protect=true")
	session := s.login(s.readyPod("dev-1"))
	s.kubectl("set", "image", "sts/dev", "app=app:2")

	follow := s.start("rollout", "status", "statefulset", "dev")
	follow.await(`1 of 2 pods updated\n  pod dev-1 is held: in use`)
	assert.Contains(t, s.ok("rollout", "status", "sts/dev", "--watch=false"), "pod dev-1 is held")
	assert.Contains(t, s.fails("rollout", "status", "sts/dev", "--timeout", "1s"), "timed out after 1s")
	session.Logout()
	follow.await("rollout complete")
	require.NoError(t, follow.wait())
	assert.Equal(t, "app:2", s.readyPod("dev-1").Spec.Containers[0].Image)
}

func TestDoctorAndATenantWithFewRights(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "doctor")
	s.createPod("typo", `holdfast.dev/protected: "true"`)
	s.login(s.createPod("dev", protect+", holdfast.dev/colour: red"))
	out, _, status := s.run("doctor", "-o", "json")
	assert.Equal(t, 1, status)
	type finding struct{ Severity, Check, Name string }
	assert.Equal(t, []finding{{"error", "MisspeltKey", "typo"}, {"warning", "OperatorNotInstalled", "holdfast"}, {"warning", "UnknownKey", "dev"}},
		decode[struct{ Items []finding }](t, out).Items)

	s.kubectl("create", "role", "pods", "--verb", "get,list", "--resource", "pods")
	s.kubectl("create", "rolebinding", "pods", "--role", "pods", "--user", "tenant")
	s.kubectl("delete", "pod", "typo")
	var err error
	s.kubeconfig, err = cluster.UserKubeconfig("tenant")
	require.NoError(t, err)
	s.awaitState("dev", "Held")
	_, stderr, _ := s.run("status")
	assert.Empty(t, stderr)
	assert.Contains(t, s.ok("doctor"), "skipped: deployment/holdfast")
	out = s.ok("why", "node", node.Name)
	assert.Contains(t, out, "Pod doctor/dev is held.")
	assert.Contains(t, out, "only namespace doctor was checked")
	assert.Contains(t, s.fails("release", "dev"), "forbidden")
	assert.Contains(t, s.fails("status", "-A"), "pods is forbidden")
	assert.Contains(t, s.fails("status", "machines"), "forbidden")
}
