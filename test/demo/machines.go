package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/holdfast-operator/holdfast/test/rig/binaries"
	"github.com/holdfast-operator/holdfast/test/rig/loopback"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

const localProvider = `
apiVersion: v1
kind: Secret
metadata: {name: local-provider, namespace: holdfast-system}
stringData: {token: %q}
---
apiVersion: holdfast.dev/v1alpha1
kind: Provider
metadata: {name: local}
spec: {url: "http://%s", tokenSecretRef: {name: local-provider, key: token}, allowedNamespaces: [%s]}
`

const proxySet = `
apiVersion: holdfast.dev/v1alpha1
kind: MachineSet
metadata: {name: proxies}
spec: {replicas: 3, template: {spec: {providerRef: {name: local}}}}
`

// fleet is the local provider, and the agents that it has started.
type fleet struct {
	*scene

	dir    string
	victim string
}

func machinesChapter(s *scene) []step {
	f := &fleet{scene: s}
	return []step{
		f.startProvider,
		s.apply("MachineSet proxies, with 3 replicas", proxySet),
		f.awaitThree("All 3 report, each with a credential for its own Machine only"),
		s.kubectl("get", "machines"),
		f.killAgent,
		func(ctx context.Context) error { return s.awaitEvent(f.victim, "InstanceVanished")(ctx) },
		f.awaitThree("It is replaced"),
		s.kubectl("get", "machines"),
		s.kubectl("delete", "machineset", "proxies", "--timeout", patience.String()),
		f.requireNoAgents,
		s.kubectl("delete", "provider", "local", "--timeout", patience.String()),
	}
}

func (f *fleet) startProvider(ctx context.Context) error {
	agent, err := binaries.Build(ctx, "holdfast-agent")
	if err != nil {
		return err
	}
	program, err := binaries.Build(ctx, "holdfast-provider-local")
	if err != nil {
		return err
	}
	address, err := loopback.Reserve()
	if err != nil {
		return err
	}
	f.undo = append(f.undo, address.Release)
	if f.dir, err = os.MkdirTemp("", "holdfast-machines-"); err != nil {
		return err
	}
	f.undo = append(f.undo, f.clear)
	listen, token, tokenFile := address.Port(8090), rand.Text(), filepath.Join(f.dir, "token")
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		return err
	}
	cmd := exec.Command(program, "--listen", listen, "--dir", f.dir, "--token-file", tokenFile)
	cmd.Env = append(os.Environ(), "PATH="+filepath.Dir(agent))
	provider, err := process.Start(cmd)
	if err != nil {
		return err
	}
	f.undo = append(f.undo, provider.Kill)
	if err := provider.Await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", listen)
		if err != nil {
			return err
		}
		return conn.Close()
	}); err != nil {
		return err
	}
	f.say("holdfast-provider-local is up (PID %d). Each of its instances is a real holdfast-agent process", provider.PID())
	return f.cluster.Apply(ctx, fmt.Sprintf(localProvider, token, listen, f.namespace))
}

// agents asks the kernel, not the provider, which processes run with a credential under dir.
func agents(dir string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // The pattern is valid.
	for _, file := range files {
		command, _ := os.ReadFile(file) // A process that has just ended has none.
		if strings.Contains(string(command), "\x00--credential\x00"+dir+"/") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

func (f *fleet) awaitThree(story string) step {
	return f.await("3 ready Machines", func(ctx context.Context) (string, error) {
		reasons, err := f.cluster.Kubectl(ctx, "get", "machines", "--namespace", f.namespace, "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].reason}`)
		pids := agents(f.dir)
		if err == nil && (reasons != "Healthy Healthy Healthy" || len(pids) != 3) {
			err = fmt.Errorf("the Machines are %q, and the agents %v", reasons, pids)
		}
		return fmt.Sprintf("%s. The agents' PIDs are %v", story, pids), err
	})
}

func (f *fleet) killAgent(ctx context.Context) error {
	first, err := f.cluster.Kubectl(ctx, "get", "machines", "--namespace", f.namespace, "-o", "jsonpath={.items[0].metadata.name} {.items[0].metadata.uid}")
	if err != nil {
		return err
	}
	name, uid, _ := strings.Cut(first, " ")
	folders, _ := filepath.Glob(filepath.Join(f.dir, "*", uid)) // The pattern is valid.
	for _, folder := range folders {
		for _, pid := range agents(folder) {
			f.victim = name
			f.say("$ kill -9 %d   # the agent of %s", pid, name)
			return syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return fmt.Errorf("%s has no agent", name)
}

func (f *fleet) requireNoAgents(context.Context) error {
	if left := agents(f.dir); len(left) > 0 {
		return fmt.Errorf("the set is gone, but the agents %v still run", left)
	}
	f.say("The set went last: no agent process is left")
	return nil
}

// clear kills the agents that an interrupted chapter leaves, since agents outlive their provider.
func (f *fleet) clear() {
	for _, pid := range agents(f.dir) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have just ended.
	}
	if err := os.RemoveAll(f.dir); err != nil {
		f.say("Could not remove the provider's files: %v", err)
	}
}
