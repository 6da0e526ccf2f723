//go:build configtools

package docs

import (
	"context"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/holdfast-operator/holdfast/internal/agent"
	"github.com/holdfast-operator/holdfast/internal/provider/ec2"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

// machinesGuide runs the provider as a process at an address of its own, in place of the sample's pod and Service.
func machinesGuide(p *page) {
	const service, sample = "local-provider.holdfast-system.svc", "config/samples/machines/local-provider.yaml"
	address := p.address()
	p.standIn("DNS:"+service, "IP:"+address.IP.String())
	p.write(sample, strings.ReplaceAll(p.sh("cat "+sample), service, address.IP.String()))
	p.run("create secret generic local-provider")
	p.sh("kubectl -n holdfast-system get secret local-provider -o jsonpath={.data.token} | base64 -d >local-token")
	p.whole.Cleanup(func() { killAgents(filepath.Join(p.shell.dir, "fleet")) })
	p.background("holdfast-provider-local --dir fleet --token-file local-token --tls-cert-file tls.crt --tls-key-file tls.key --listen " + address.Port(8443))

	watch := p.start("--watch")
	p.awaitOutput(watch.Logs, `(?s)(proxies-\S+ +Running +Healthy.*){3}`)
	watch.Kill()
	p.runBlock("kubectl scale")
	assert.NotContains(p, p.sh("kubectl get machines"), "proxies")
}

func agentGuide(p *page) {
	p.standIn("https://api.example.com:6443", p.cluster.Config.Host)
	p.standIn("-o bin/", `-o "$PWD"/bin/`)
	p.sh("mkdir -p ~/root/usr/local/bin ~/root/etc/systemd/system no-processes")
	p.runBlock("holdfast machine credential")
	p.runBlock("sudo install")
	_, err := agent.LoadConfig(filepath.Join(p.shell.home, "root/etc/holdfast/agent.yaml"))
	require.NoError(p, err)

	// The sample's checks, its drain command and the warnings would reach this machine's services and terminals.
	p.sh(": >~/root/etc/holdfast/agent.yaml")
	start := strings.TrimPrefix(p.sh("grep ^ExecStart= ~/root/etc/systemd/system/holdfast-agent.service"), "ExecStart=")
	p.background(strings.ReplaceAll(" "+strings.TrimSpace(start), " /", " ~/root/") + " --proc no-processes")
	p.await("holdfast why machine/build-box", "Running and ready")

	// A claimed Node is deleted with its Machine, so it cannot be the one that runs the pods.
	p.apply(`{apiVersion: v1, kind: Node, metadata: {name: spare}}`)
	p.standIn("node worker-3", "node spare")
	p.run("kubectl label node")
	p.await("holdfast why node/spare", "Machine default/build-box claims it")
}

// agentPage uses the credential that the guide saved.
func agentPage(p *page) {
	p.assertLike(p.take(`"machineUID"`), p.sh("cat credential.json"))
	p.write("agent.yaml", p.take("checks:").Text)
	_, err := agent.LoadConfig(filepath.Join(p.shell.dir, "agent.yaml"))
	require.NoError(p, err)
}

// killAgents is for a run that failed halfway: agents are meant to outlive their provider.
func killAgents(dir string) {
	files, _ := filepath.Glob(filepath.Join(dir, "*", "*", "pid")) // The pattern is valid.
	for _, file := range files {
		text, _ := os.ReadFile(file) // It goes when the agent ends.
		pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		if command, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline"); strings.Contains(string(command), dir) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have just ended.
		}
	}
}

func providersPage(p *page) {
	p.runBlock("openssl rand")
	token := strings.TrimSpace(p.sh("cat token"))
	_, err := ec2.ParsePolicy([]byte(p.take("instanceTypes:").Text))
	require.NoError(p, err)

	listen := p.address().Port(8090)
	p.standIn("127.0.0.1:8090", listen)
	local := p.start("holdfast-provider-local")
	require.NoError(p, local.AwaitHTTP(p.Context(), http.DefaultClient, "http://"+listen+"/healthz"))
	assert.JSONEq(p, `{"instances": []}`, p.call(http.MethodGet, "http://"+listen+"/v1/clusters/c/instances", token, "", http.StatusOK))

	var request providerapi.CreateRequest
	var instance providerapi.Instance
	put, answer := p.take(`"credential"`), p.take(`"state"`)
	require.NoError(p, yaml.UnmarshalStrict([]byte(put.Text), &request), "%s", put)
	require.NoError(p, yaml.UnmarshalStrict([]byte(answer.Text), &instance), "%s", answer)
	assert.Contains(p, p.call(http.MethodPut, "http://"+listen+"/v1/clusters/c/instances/"+request.Machine.UID, token, put.Text, http.StatusBadRequest), "providerConfig")
	local.Kill()

	// That one takes no config, so the samples also go to the same handler over a cloud that does.
	cloud := sizedCloud{fakeprovider.New()}
	defer cloud.Close()
	cloud.Add("c", instance)
	assert.JSONEq(p, answer.Text, p.call(http.MethodPut, cloud.URL+"/v1/clusters/c/instances/"+request.Machine.UID, cloud.Token, put.Text, http.StatusOK))
	client, err := providerapi.NewClient(cloud.URL, cloud.Token, nil)
	require.NoError(p, err)
	defer client.Close()
	_, err = client.Get(p.Context(), "c", instance.Machine.UID)
	require.NoError(p, err, "%s", answer)

	server := httptest.NewTLSServer(providerapi.NewHandler(cloud, func() string { return token }))
	defer server.Close()
	p.write("ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	p.standIn("https://provider.example.com:8443", server.URL)
	p.run("go test ./test/conformance")
	assert.Equal(p, 5, cloud.TotalLaunches())
}

// sizedCloud refuses the size that the page gives as a bad one.
type sizedCloud struct{ *fakeprovider.Provider }

func (c sizedCloud) Create(ctx context.Context, cluster string, request providerapi.CreateRequest) (providerapi.Instance, error) {
	if _, exists := c.Instance(request.Machine.UID); !exists && strings.Contains(string(request.Config), "nonsense") {
		return providerapi.Instance{}, providerapi.Errorf(providerapi.CodeInvalid, "there is no such size")
	}
	return c.Provider.Create(ctx, cluster, request)
}

// call requires the status, and returns the body.
func (p *page) call(method, url, token, body string, status int) string {
	p.Helper()
	request, err := http.NewRequestWithContext(p.Context(), method, url, strings.NewReader(body))
	require.NoError(p, err)
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(p, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	require.NoError(p, err)
	require.Equal(p, status, response.StatusCode, "%s %s: %s", method, url, answer)
	return string(answer)
}
