//go:build configtools

package docs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/apps"
	"github.com/holdfast-operator/holdfast/test/rig/manual"
)

// scripts supply what a page takes for granted, and check that its commands did what it says. What a
// script does not name is run after it, in order, so most pages and most edits need nothing here.
var scripts = map[string]func(*page){
	"README.md":                      readme,
	"docs/dev/architecture.md":       checkDiagram,
	"docs/guides/agent.md":           agentGuide,
	"docs/guides/heartbeats.md":      heartbeatsGuide,
	"docs/guides/holds.md":           holdsGuide,
	"docs/guides/install.md":         installGuide,
	"docs/guides/library.md":         libraryGuide,
	"docs/guides/machines.md":        machinesGuide,
	"docs/guides/mirrors.md":         mirrorsGuide,
	"docs/guides/rollouts.md":        optsIn,
	"docs/guides/signals.md":         signalsGuide,
	"docs/guides/troubleshooting.md": troubleshootingGuide,
	"docs/reference/agent.md":        agentPage,
	"docs/reference/applications.md": applicationsPage,
	"docs/reference/certificates.md": certificatesPage,
	"docs/reference/cli.md":          cliPage,
	"docs/reference/mirrors.md":      mirrorsPage,
	"docs/reference/providers.md":    providersPage,
	"docs/reference/settings.md":     settingsPage,
	"docs/reference/tracker.md":      trackerPage,
}

// sidecarPod is the spec of a pod that the simulated node can see into. It has no node tracker.
const sidecarPod = `{shareProcessNamespace: true, containers: [{name: app, image: app}, {name: holdfast-tracker, image: "holdfast:dev"}]}`

func (p *page) apply(manifest string) {
	p.Helper()
	require.NoError(p, p.cluster.Apply(p.Context(), manifest))
}

func readme(p *page) {
	p.makeManifests()
	p.run("kubectl apply -f dist/install.yaml")
	p.sh("kubectl wait --for=condition=Established crd --all")
	p.startOperator()
	p.runBlock("rollout status")
	// The simulated node can see only into pods with a sidecar. Other pages patch that set, and log in to its pods.
	p.sh("kubectl delete -f config/samples/devbox.yaml; kubectl apply -f config/samples/statefulset.yaml")
	checkDiagram(p)
}

// makeManifests fills dist/ as the install guide's `make dist` does, without the parts that compile.
func (p *page) makeManifests() {
	p.sh(`PATH=$PATH:$OUTER_PATH PARTS=manifests IMAGE=registry.example/holdfast:1.0 VERSION=v1.0.0 "$CHECKOUT/test/rig/dist.sh"`)
}

// checkDiagram requires the types that the page's diagram names to be in the public API.
func checkDiagram(p *page) {
	diagram := p.take("►")
	names := regexp.MustCompile(`(\w+)\.([A-Z]\w+)`).FindAllStringSubmatch(diagram.Text, -1)
	require.NotEmpty(p, names, "%s", diagram)
	for _, name := range names {
		p.sh("go doc ./%s %s", name[1], name[2])
	}
}

func holdsGuide(p *page) {
	p.apply(`{apiVersion: v1, kind: Pod, metadata: {name: notebook, labels: {holdfast.dev/protect: "true"}}, spec: ` + sidecarPod + `}`) // Later pages log in to it.
	p.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: editor}, spec: {
		selector: {matchLabels: {app: editor}}, template: {metadata: {labels: {app: editor}}, spec: ` + sidecarPod + `}}}`)
	p.standIn("deployment NAME", "deployment editor")
	p.runUntil("holdfast status", `editor\S+ +Idle`)

	p.write("migrate.sh", "#!/bin/sh\ncat /proc/$PPID/comm >parent\n")
	p.sh("chmod +x migrate.sh")
	p.run("holdfast-tracker hold")
	p.await("cat parent", "holdfast:hold")

	optsIn(p)
}

func libraryGuide(p *page) {
	address := p.address()
	p.standIn("127.0.0.1:9000", address.Port(9000))
	p.standIn("127.0.0.1:9001", address.Port(9001))
	p.run("crd.yaml")
	p.sh("kubectl wait --for=condition=Established crd/databases.example.com")
	defer p.start("bin/mockapi").Kill()
	defer p.start("bin/example").Kill()
	p.runUntil("get databases", "orders-1 +Ready")
	p.run("-X PUT")
	p.await("kubectl get databases", "orders-1 +Failed")
	assert.Regexp(p, `(?s)"interval": "30s".*"rate": 4.*"key": "default/orders"`, p.run("/debug/watchers"))
	assert.YAMLEq(p, read(p.T, "docs/example/tuning.yaml"), p.take("rate: 240/m").Text)
}

func optsIn(p *page) {
	var set appsv1.StatefulSet
	require.NoError(p, yaml.UnmarshalStrict([]byte(p.find("metadata:\n  labels:").Text), &set))
	on, err := hold.OptedIn(&set)
	require.NoError(p, err)
	assert.True(p, on, "the sample does not opt in")
}

func applicationsPage(p *page) {
	var notice apps.Notice
	sample := p.take(`"event"`).Text
	require.NoError(p, yaml.UnmarshalStrict([]byte(sample), &notice))
	sent, err := json.Marshal(notice)
	require.NoError(p, err)
	assert.JSONEq(p, sample, string(sent))
}

func certificatesPage(p *page) {
	const authority = "kubectl -n holdfast-system get secret holdfast-ca -o jsonpath={.data}"
	p.await(authority, ".")
	before := p.sh(authority)
	p.runBlock("delete secret holdfast-ca")
	p.await(authority, ".")
	assert.NotEqual(p, before, p.sh(authority))
}

func heartbeatsGuide(p *page) {
	p.run("tunnel-crd.yaml")
	p.sh("kubectl wait --for=condition=Established crd/tunnels.example.com")
	p.beat()
	p.runUntil("holdfast why tunnel", "last heartbeat in .status.lastSynced")
	p.runUntil("--dry-run", "has nothing marked")
}

// beat gives each of the sample policies an object that is alive.
func (p *page) beat() {
	p.Helper()
	p.apply(fmt.Sprintf(`{apiVersion: example.com/v1, kind: Tunnel, metadata: {name: edge-7}, status: {lastSynced: %[1]q}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: worker-3, namespace: kube-node-lease}, spec: {renewTime: %[1]q}}`,
		time.Now().UTC().Format(metav1.RFC3339Micro)))
}

func signalsGuide(p *page) {
	assert.Contains(p, read(p.T, "config/samples/signal/prometheus.yaml"), p.find("kind: Signal").Text)
	p.run(">reply.json")
	assert.Contains(p, p.run("signal test"), "\n  worker-3")

	// The samples' servers are replaced by one that has the saved reply. test/contract/monitoring runs the real ones.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, filepath.Join(p.shell.dir, "reply.json"))
	}))
	defer server.Close()
	for name, host := range map[string]string{"prometheus": "prometheus.monitoring:9090", "alertmanager": "alertmanager.monitoring:9093"} {
		sample := "config/samples/signal/" + name + ".yaml"
		require.Contains(p, read(p.T, sample), host)
		p.write(name+".yaml", strings.Replace(read(p.T, sample), host, server.Listener.Addr().String(), 1))
		p.standIn("-f "+sample, "-f "+name+".yaml")
	}
	p.run("apply -f config/samples/signal/prometheus.yaml")
	p.runUntil("status signals", `disk-failing +InForce`)
	assert.Contains(p, p.run("why signal/"), "affects worker-3")
	assert.Contains(p, p.run("why node/"), "Signal disk-failing gives it taint")
	p.run("signal poll")
	p.run("delete signal")
	assert.NotContains(p, p.sh("kubectl get node worker-3 -o yaml"), "example.com/disk")
	p.runBlock("alertmanager-wake")
	p.sh("kubectl delete signal overheating")
}

func mirrorsGuide(p *page) {
	p.standIn("https://vault.example.com:6443", p.second.Config.Host)
	p.write("ca.crt", string(p.second.CABundle()))
	p.runBlock("create namespace backups")

	p.run("network-crd.yaml")
	p.sh(`kubectl wait --for=condition=Established crd/networks.example.com
kubectl apply -f config/samples/mirror/network.yaml
kubectl create secret generic vpn --from-literal=key=secret
kubectl create configmap routes --from-literal=default=10.0.0.1
kubectl patch network prod --subresource=status --type=merge -p '{"status": {"state": {"serial": 7}, "resources": [
  {"name": "vpn", "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": "vpn"}},
  {"name": "routes", "resourceRef": {"apiVersion": "v1", "kind": "ConfigMap", "name": "routes"}}]}}'`)
	p.runUntil("holdfast state list", "network.example.com/prod +current")

	p.runBlock("holdfast state diff")
	p.sh(`kubectl --context new apply -f config/samples/mirror/network-crd.yaml
kubectl --context new wait --for=condition=Established crd/networks.example.com
kubectl --context new apply -f config/samples/mirror/network.yaml`)
	p.runBlock("holdfast state restore")
	assert.Equal(p, "7", p.sh("kubectl --context new get network prod -o jsonpath={.status.state.serial}"))
}

// mirrorsPage uses the snapshot that the guide stored.
func mirrorsPage(p *page) {
	snapshot, cluster, _ := strings.Cut(p.sh("holdfast state list networks -o jsonpath='{.items[0].snapshot} {.items[0].source.cluster}'"), " ")
	p.standIn("statesnapshot NAME", "statesnapshot "+snapshot)
	p.standIn("cluster=ID", "cluster="+cluster)
	p.assertLike(p.take(`"source": {`), p.run("get statesnapshot NAME"))
	assert.Contains(p, p.run("delete statesnapshots"), snapshot)
	p.sh("kubectl annotate network prod holdfast.dev/operation-")
}

func settingsPage(p *page) {
	p.write("config.yaml", "watchers:\n  tty:\n    intervall: 5s\n    timeout: 5\n")
	out, err := p.shell.run(p.Context(), "holdfast config check config.yaml")
	require.Error(p, err)
	assert.Contains(p, out, p.take("config.yaml:3:").Text)
}

func trackerPage(p *page) {
	pod, terminal := p.login("workbench-0")
	tracker := "http://" + pod.Status.PodIP + ":8080"
	p.assertLike(p.take(`"total"`), p.call(http.MethodGet, tracker+"/status", "", "", http.StatusOK))
	warning := regexp.MustCompile("`POST /warn` takes `([^`]+)`").FindStringSubmatch(manual.Pages(p)[p.name])
	require.NotNil(p, warning, "the page no longer says what POST /warn takes")
	p.call(http.MethodPost, tracker+"/warn", "", warning[1], http.StatusOK)
	p.awaitOutput(func() string { return strings.ReplaceAll(terminal.Output(), "\r", "") }, regexp.QuoteMeta(p.take("holdfast: a drain").Text))
}

func cliPage(p *page) {
	p.runBlock("go build")
	assert.Contains(p, p.sh("kubectl holdfast --help"), "kubectl holdfast [command]")
	assert.Contains(p, p.sh("kubectl __complete holdfast doc"), "doctor")

	p.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: dev, labels: {holdfast.dev/protect: "true"}},
  spec: {updateStrategy: {type: OnDelete}, selector: {matchLabels: {app: dev}}, template: {metadata: {labels: {app: dev}}, spec: %s}}}`, sidecarPod))
	p.beat()
	p.login("dev-0")
	p.standIn("machine/proxy-1", "machine/build-box")
	assert.Regexp(p, `dev-0 +Held`, p.run("holdfast status -A"))
	assert.Equal(p, "dev-0", strings.TrimSpace(p.run("jsonpath=")))
	assert.Contains(p, p.run("why node/"), "Pod default/dev-0 is held")
	p.await("holdfast state list networks", "prod +current")
	p.runUntil("holdfast doctor", "No problems|0 errors")
}

func troubleshootingGuide(p *page) {
	p.login("notebook")
	assert.Contains(p, p.run("get lease"), "holdfast")
	p.run("--replicas=0")
	require.NoError(p, p.operator.Stop())
	assert.Contains(p, p.run("delete pdb"), "deleted")
	assert.Empty(p, p.sh("kubectl get pdb -A -o name"))
	p.sh("kubectl -n holdfast-system scale deployment/holdfast --replicas=2")
	p.startOperator()
}

func installGuide(p *page) {
	p.sh("ln dist/* .")
	p.runBlock("kubectl apply -f install.yaml")
	// A cluster holds one install, so Helm gets the second.
	p.sh("kubectl --context new delete crd statesnapshots.holdfast.dev --ignore-not-found; HELM_KUBECONTEXT=new")
	p.runBlock("helm install")
	installed := p.sh("kubectl --context new -n holdfast-system get deployment/holdfast configmap/holdfast-config -o yaml")
	assert.Contains(p, installed, "image: registry.example/holdfast:1.0")
	assert.Contains(p, installed, "autoscalerHints: true")

	p.login("notebook")
	p.runBlock("kubectl delete machinesets")
	p.runUntil("holdfast uninstall --dry-run", "would delete PodDisruptionBudget")
	require.NoError(p, p.operator.Stop())
	p.runBlock("holdfast uninstall")
	assert.Empty(p, p.sh("kubectl get pdb,pods,nodes -A -l holdfast.dev/pod-uid -o name"))
	assert.NotContains(p, p.sh("kubectl get namespaces,crds,validatingwebhookconfigurations -o name"), "holdfast")
}
