//go:build moto && !race

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/rig/assets"
	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

const (
	token  = "token"
	policy = "images: [ami-12345678]\ninstanceTypes: [t3.small, t3.large]\ntags: {team: edge}\n"
)

var motoURL string

func TestMain(m *testing.M) {
	if err := withMoto(func() { m.Run() }); err != nil {
		_, _ = fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withMoto(run func()) error {
	ctx := context.Background()
	server, err := assets.Moto(ctx, os.Stderr)
	if err != nil {
		return err
	}
	address, err := loopback.Reserve()
	if err != nil {
		return err
	}
	defer address.Release()
	ports, err := address.FreePorts(1)
	if err != nil {
		return err
	}
	host, port, _ := strings.Cut(ports[0], ":")
	cmd := exec.Command(server, "-H", host, "-p", port)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "MOTO_EC2_LOAD_DEFAULT_AMIS=false")
	moto, err := process.Start(cmd)
	if err != nil {
		return err
	}
	defer moto.Kill()
	motoURL = "http://" + ports[0]
	if err := moto.AwaitHTTP(ctx, http.DefaultClient, motoURL+"/moto-api/"); err != nil {
		return err
	}
	// Moto loads EC2 on first use, which can outlast one of the provider's attempts.
	if status, body := callMoto(url.Values{"Action": {"DescribeInstances"}}); status != http.StatusOK {
		return fmt.Errorf("moto answered %d: %s", status, body)
	}
	run()
	return nil
}

var motoMu sync.Mutex // moto is not safe for concurrent use

func callMoto(form url.Values) (status int, body string) {
	motoMu.Lock()
	defer motoMu.Unlock()
	form.Set("Version", "2016-11-15")
	req, err := http.NewRequest(http.MethodPost, motoURL, strings.NewReader(form.Encode()))
	if err != nil {
		return http.StatusBadGateway, err.Error()
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Moto reads the service and the region here, and checks no signature.
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/ec2/aws4_request, SignedHeaders=host, Signature=0")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return http.StatusBadGateway, err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	content, err := io.ReadAll(resp.Body)
	if err != nil {
		return http.StatusBadGateway, err.Error()
	}
	return resp.StatusCode, string(content)
}

// A fault answers in moto's place, or returns a status of 0 to let the request through.
type fault func(form url.Values) (status int, body string)

// rig runs the command against moto, through a proxy that can inject faults.
type rig struct {
	*testing.T
	dir, listen, cluster string
	proxy                *httptest.Server
	provider             *process.Process
	client               *providerapi.Client

	mu    sync.Mutex
	fault fault
	runs  []url.Values
}

func newRig(t *testing.T, policy string) *rig {
	t.Parallel()
	address, err := loopback.Reserve()
	require.NoError(t, err)
	t.Cleanup(address.Release)
	ports, err := address.FreePorts(1)
	require.NoError(t, err)
	r := &rig{T: t, dir: t.TempDir(), listen: ports[0], cluster: strings.ReplaceAll(address.IP.String(), ".", "-")}
	r.proxy = httptest.NewServer(r)
	t.Cleanup(r.proxy.Close)
	r.client, err = providerapi.NewClient("http://"+r.listen, token, nil)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "token"), []byte(token), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "ec2.yaml"), []byte(policy), 0o600))
	r.restart()
	return r
}

// restart gives the provider a whole environment of its own, so that it can find no real account.
func (r *rig) restart(environment ...string) {
	if r.provider != nil {
		r.provider.Kill()
		r.client.Close()
	}
	command, err := binaries.Build(r.Context(), "holdfast-provider-ec2")
	require.NoError(r, err)
	cmd := exec.Command(command, "--listen", r.listen, "--token-file", "token", "--config", "ec2.yaml", "--region", "us-east-1", "--settle", "0")
	cmd.Dir = r.dir
	cmd.Env = append([]string{
		"HOME=" + r.dir, "AWS_ENDPOINT_URL=" + r.proxy.URL, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_MAX_ATTEMPTS=2",
	}, environment...)
	r.provider, err = process.Start(cmd)
	require.NoError(r, err)
	r.Cleanup(r.provider.Kill)
	require.NoError(r, r.provider.AwaitHTTP(r.Context(), http.DefaultClient, "http://"+r.listen+"/healthz"))
}

func (r *rig) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	assert.NoError(r, req.ParseForm())
	r.mu.Lock()
	defer r.mu.Unlock()
	form := req.PostForm
	if form.Get("Action") == "RunInstances" {
		r.runs = append(r.runs, form)
	}
	if form.Has("MaxResults") {
		form.Set("MaxResults", "2")
	}
	var (
		status int
		body   string
	)
	if r.fault != nil {
		status, body = r.fault(form)
	}
	if status == 0 {
		status, body = callMoto(form)
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

func (r *rig) inject(f fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = f
}

func (r *rig) launches() []url.Values {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs
}

// inMoto counts the cluster's instances without the provider's help.
func (r *rig) inMoto() int {
	_, body := callMoto(url.Values{"Action": {"DescribeInstances"}, "Filter.1.Name": {"tag:holdfast.dev/cluster"}, "Filter.1.Value.1": {r.cluster}})
	return strings.Count(body, "<instanceId>")
}
