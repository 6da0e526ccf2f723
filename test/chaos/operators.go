package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

// No limit on a hold can pass during a run, unless a pod asks for a shorter one.
const goodSettings = `watchers:
  tty: {interval: 500ms, timeout: 1s}
  heartbeat: {interval: 500ms}
  instance: {interval: 1s, timeout: 3s}
  remote: {interval: 1s, timeout: 3s}
  signal: {interval: 500ms, timeout: 3s}
holds: {idleTimeout: 24h, drainDeadline: 24h, drainAbandonedAfter: 1h, unknownTimeout: 1h}
machines: {providerTimeout: 3s, notFoundSettle: 2s, orphanGracePeriod: 5s}
mirrors: {debounce: 100ms, maxDelay: 1s}
`

// operators does for two replicas what a Deployment and a Service would, without the kubelet's
// back-off between restarts.
type operators struct {
	*world
	replicas [2]replica
}

type replica struct {
	name, health, metrics, webhook string

	process atomic.Pointer[process.Process]
	isReady atomic.Bool
}

func (o *operators) start(ctx context.Context) error {
	token, err := command(ctx, "", "kubectl", "create", "token", "holdfast", "-n", operatorNamespace, "--duration=24h")
	if err != nil {
		return err
	}
	service, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go o.balance(service)
	err = errors.Join(o.register(ctx, service.Addr()), o.writeSettings(goodSettings),
		os.WriteFile(o.path("kubeconfig"), kubeconfig(o.config.Host, o.config.CAData, token), 0o600))
	if err != nil {
		return err
	}
	for i := range o.replicas {
		r := &o.replicas[i]
		// The node's network is ours alone, so fixed ports are free.
		address := func(port int) string { return fmt.Sprintf("127.0.0.1:%d", port+i) }
		r.name, r.health, r.metrics, r.webhook = fmt.Sprintf("replica-%d", i), address(9100), address(9200), address(9300)
		go o.supervise(ctx, r)
	}
	if err := await(ctx, "both replicas", o.ready); err != nil {
		return err
	}
	return await(ctx, "the API server to call the webhook", func(ctx context.Context) error {
		// Admission comes before the pod is looked up, so there need not be one.
		_, _ = o.evict(ctx, "none", "")
		return unless(o.sum(ctx, "holdfast_webhook_evictions_total") > 0, "no review has arrived")
	})
}

func kubeconfig(server string, ca []byte, token string) []byte {
	text, _ := clientcmd.Write(clientcmdapi.Config{ // It cannot fail for these types.
		Clusters:       map[string]*clientcmdapi.Cluster{"chaos": {Server: server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"chaos": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"chaos": {Cluster: "chaos", AuthInfo: "chaos"}},
		CurrentContext: "chaos",
	})
	return text
}

func (o *operators) register(ctx context.Context, service net.Addr) error {
	var config admissionv1.ValidatingWebhookConfiguration
	if err := readManifest("config/webhook/configuration.yaml", &config); err != nil {
		return err
	}
	for i := range config.Webhooks {
		target := &config.Webhooks[i].ClientConfig
		*target = admissionv1.WebhookClientConfig{URL: new("https://" + service.String() + *target.Service.Path)}
	}
	return o.api.Create(ctx, &config)
}

func (o *operators) writeSettings(text string) error {
	next := o.path("settings.next")
	return errors.Join(os.WriteFile(next, []byte(text), 0o600), os.Rename(next, o.path("settings.yaml")))
}

func (o *operators) supervise(ctx context.Context, r *replica) {
	output, err := os.Create(o.path("log", r.name+".log"))
	if err != nil {
		o.abort(err)
		return
	}
	for ctx.Err() == nil {
		cmd := exec.Command(o.path("bin", "holdfast"), "run", "--leader-elect", "--kubeconfig", o.path("kubeconfig"), "--config", o.path("settings.yaml"),
			"--health-probe-bind-address", r.health, "--metrics-bind-address", r.metrics, "--webhook-bind-address", r.webhook)
		cmd.Stdout, cmd.Stderr = output, output
		p, err := process.Start(cmd)
		if err != nil {
			o.abort(err)
			return
		}
		r.process.Store(p)
		r.isReady.Store(p.AwaitHTTP(ctx, http.DefaultClient, "http://"+r.health+"/readyz") == nil)
		err = p.Wait()
		r.isReady.Store(false)
		end := o.open(&o.blind)
		logf("%s ended: %v", r.name, err)
		pause(ctx, time.Second)
		end()
	}
}

// balance gives each connection to the next replica that is ready. A stopped one still gets its share.
func (o *operators) balance(service net.Listener) {
	for turn := 0; ; turn++ {
		from, err := service.Accept()
		if err != nil {
			o.abort(err)
			return
		}
		r := &o.replicas[turn%2]
		if !r.isReady.Load() {
			r = &o.replicas[(turn+1)%2]
		}
		go func() {
			defer from.Close()
			to, err := net.Dial("tcp", r.webhook)
			if err != nil {
				return
			}
			go func() {
				defer to.Close()
				_, _ = io.Copy(to, from)
			}()
			_, _ = io.Copy(from, to)
		}()
	}
}

func (o *operators) ready(context.Context) error {
	return unless(o.replicas[0].isReady.Load() && o.replicas[1].isReady.Load(), "a replica is not ready")
}

const leaderMetric = "leader_election_master_status"

// leader waits until a replica leads.
func (o *operators) leader(ctx context.Context) (leader *replica, err error) {
	err = await(ctx, "a leader", func(ctx context.Context) error {
		for i := range o.replicas {
			if r := &o.replicas[i]; r.leads(ctx) {
				leader = r
				return nil
			}
		}
		return errors.New("neither replica leads")
	})
	return leader, err
}

func (r *replica) leads(ctx context.Context) bool {
	return r.scrape(ctx).Select(leaderMetric).Sum() > 0
}

// scrape returns nothing for a replica that does not answer.
func (r *replica) scrape(ctx context.Context) operatorproc.Metrics {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	metrics, _ := (&operatorproc.Operator{MetricsURL: "http://" + r.metrics}).Metrics(ctx)
	return metrics
}

func (o *operators) sum(ctx context.Context, metric string) float64 {
	return o.replicas[0].scrape(ctx).Select(metric).Sum() + o.replicas[1].scrape(ctx).Select(metric).Sum()
}

var crash = regexp.MustCompile(`(?m)^(panic:|fatal error:|.*Observed a panic|.*http: panic serving).{0,300}`)

// checkLogs fails for a panic, which a restart or a recovery would otherwise hide.
func (o *operators) checkLogs() error {
	for i := range o.replicas {
		name := o.replicas[i].name
		text, err := os.ReadFile(o.path("log", name+".log"))
		if err != nil {
			return err
		}
		if line := crash.Find(text); line != nil {
			return fmt.Errorf("VIOLATION: %s crashed: %q", name, line)
		}
	}
	return nil
}
