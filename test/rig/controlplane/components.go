package controlplane

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// controllers leaves out what loopback cannot support (endpoints, volumes) and
// the node lifecycle, which would evict the pods of a test that is starved of CPU.
var controllers = []string{
	"clusterrole-aggregation", "cronjob", "daemonset", "deployment", "disruption", "garbagecollector", "job",
	"namespace", "podgc", "pvc-protection", "replicaset", "resourcequota", "root-ca-cert-publisher",
	"serviceaccount", "statefulset",
}

func (cp *ControlPlane) run(program string, args ...string) (*process.Process, error) {
	cmd := exec.Command(filepath.Join(cp.Assets, program), args...)
	// An inherited ETCD_* variable that shadows a flag would stop etcd.
	cmd.Env = append(binaries.Env(), "HOME="+cp.Dir)
	return process.Start(cmd)
}

// EtcdURL is where etcd serves its clients.
func (cp *ControlPlane) EtcdURL() string { return "http://" + cp.etcdAddr }

func (cp *ControlPlane) startEtcd(ctx context.Context) (err error) {
	clientURL, peerURL := cp.EtcdURL(), "http://"+cp.peerAddr
	cp.etcd, err = cp.run("etcd",
		"--data-dir="+cp.path("etcd"),
		"--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
		"--unsafe-no-fsync",
	)
	if err != nil {
		return err
	}
	return cp.etcd.AwaitHTTP(ctx, http.DefaultClient, clientURL+"/health")
}

// StartAPIServer brings the API server back after StopAPIServer, with the same
// address, credentials and data, and blocks until it is ready.
func (cp *ControlPlane) StartAPIServer(ctx context.Context) error {
	server, err := cp.launchAPIServer()
	if err != nil {
		return err
	}
	client, err := rest.HTTPClientFor(cp.Config)
	if err != nil {
		return err
	}
	if err := server.AwaitHTTP(ctx, client, cp.Config.Host+"/readyz"); err != nil {
		return err
	}
	return server.AwaitHTTP(ctx, client, cp.Config.Host+"/api/v1/namespaces/default")
}

func (cp *ControlPlane) launchAPIServer() (*process.Process, error) {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	if cp.apiServer != nil && !cp.apiServer.Exited() {
		return nil, errors.New("the API server is already running")
	}
	ip, port, err := net.SplitHostPort(cp.apiAddr)
	if err != nil {
		return nil, err
	}
	server, err := cp.run("kube-apiserver", append([]string{
		"--etcd-servers=http://" + cp.etcdAddr,
		"--bind-address=" + ip,
		"--advertise-address=" + ip,
		"--secure-port=" + port,
		"--endpoint-reconciler-type=none", // Endpoints may not hold a loopback address
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + cp.path("serving.crt"),
		"--tls-private-key-file=" + cp.path("serving.key"),
		"--client-ca-file=" + cp.path("ca.crt"),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + cp.path("tokens.key"),
		"--service-account-signing-key-file=" + cp.path("tokens.key"),
		"--allow-privileged=true",
		// The strictest clusters enable this, so RBAC that passes here passes there.
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		// A pod need not wait for its namespace's default account, and no
		// controller runs that would lift a new node's taint.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}, cp.opts.APIServerFlags...)...)
	if err != nil {
		return nil, err
	}
	cp.apiServer = server
	return server, nil
}

// StopAPIServer kills the API server, as a crash would. The other components
// keep running.
func (cp *ControlPlane) StopAPIServer() {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	cp.apiServer.Kill()
}

func (cp *ControlPlane) startControllerManager(ctx context.Context) error {
	kubeconfig, err := cp.UserKubeconfig("system:kube-controller-manager", "system:masters")
	if err != nil {
		return err
	}
	cp.controllerManager, err = cp.run("kube-controller-manager",
		"--kubeconfig="+kubeconfig,
		"--controllers="+strings.Join(controllers, ","),
		"--root-ca-file="+cp.path("ca.crt"),
		"--secure-port=0",
		"--leader-elect=false", // it would exit on losing its lease while the API server is stopped
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
	)
	if err != nil {
		return err
	}
	return cp.controllerManager.Await(ctx, func(ctx context.Context) error {
		_, err := cp.Clientset.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
