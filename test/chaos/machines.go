package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/test/fakeprovider"
	"github.com/holdfast-operator/holdfast/test/process"
)

const firstReplicas = 2

// No agent is silent for staleAfter, even on a starved machine, so no Machine may be reaped.
const machineSet = `
apiVersion: v1
kind: Secret
metadata: {name: provider, namespace: holdfast-system}
stringData: {token: %q}
---
apiVersion: holdfast.dev/v1alpha1
kind: Provider
metadata: {name: chaos}
spec: {url: %q, tokenSecretRef: {name: provider, key: token}, allowedNamespaces: [default]}
---
apiVersion: holdfast.dev/v1alpha1
kind: MachineSet
metadata: {name: fleet}
spec:
  replicas: %d
  template:
    spec:
      providerRef: {name: chaos}
      health: {staleAfter: 2m, deletionGracePeriod: 1m}
      terminationGracePeriod: 10s
`

// machines scales a set whose instances are real agents, and now and then loses one. Its cloud forgets
// a lost instance, so a second Create for that Machine would launch again.
type machines struct {
	*world
	cloud    *fakeprovider.Provider
	replicas int

	mu       sync.Mutex
	agents   map[string]*process.Process // by Machine UID
	launched map[string]bool
	lost     []string
	// Each step up and each loss pays for one launch, and each step down for one deletion.
	mayLaunch, mayDelete int
}

func newMachines(w *world) *machines {
	return &machines{
		world: w, cloud: fakeprovider.New(), agents: map[string]*process.Process{}, launched: map[string]bool{},
		replicas: firstReplicas, mayLaunch: firstReplicas,
	}
}

func (m *machines) start(ctx context.Context) error {
	m.cloud.SetHook(m.onCall)
	proxy, err := proxyTo(m.cloud.URL, nil)
	if err := errors.Join(err, os.MkdirAll(m.path("agents", "proc"), 0o700)); err != nil {
		return err
	}
	m.provider = newLink("provider", proxy)
	m.provider.Start()
	if err := m.apply(ctx, fmt.Sprintf(machineSet, m.cloud.Token, m.provider.URL, firstReplicas)); err != nil {
		return err
	}
	return await(ctx, "the first Machines", m.matchesSet)
}

func (m *machines) onCall(_ context.Context, call fakeprovider.Call) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch uid := call.Machine.UID; {
	case !call.After:
	case call.Op == fakeprovider.Create && m.cloud.Launches(uid) > 1:
		m.violate("Machine %s was launched twice", call.Machine.Name)
	case call.Op == fakeprovider.Create && !m.launched[uid]:
		m.launched[uid] = true
		m.count(actLaunched)
		if m.mayLaunch--; m.mayLaunch < 0 {
			m.violate("Machine %s was launched, with no scale-up or loss to account for it", call.Machine.Name)
		}
		if err := m.startAgent(uid); err != nil {
			m.abort(err)
		}
	case call.Op == fakeprovider.Delete && m.agents[uid] != nil:
		m.stopAgent(uid)
		m.count(actTerminated)
		if m.mayDelete--; m.mayDelete < 0 {
			m.violate("the live instance of Machine %s was deleted, with no scale-down to account for it", uid)
		}
	}
	return nil
}

func (m *machines) startAgent(uid string) error {
	credential, _ := m.cloud.Credential(uid)
	text, err := json.Marshal(credential)
	file := m.path("agents", uid+".json")
	if err := errors.Join(err, os.WriteFile(file, text, 0o600)); err != nil {
		return err
	}
	// An empty folder of processes keeps the logins to pods from holding every Machine.
	agent, err := process.Start(exec.Command(m.path("bin", "holdfast-agent"), "--credential", file, "--proc", m.path("agents", "proc")))
	if err == nil {
		m.agents[uid] = agent
	}
	return err
}

func (m *machines) stopAgent(uid string) {
	m.agents[uid].Kill()
	delete(m.agents, uid)
}

func (m *machines) churn(ctx context.Context) {
	var lostAt time.Time
	for r := m.random("machines"); ; {
		// More frequent losses would rightly make the set back off.
		if time.Since(lostAt) > 3*time.Minute && m.lose(ctx) {
			lostAt = time.Now()
		}
		if !pause(ctx, around(r, m.pace(6*time.Second))) {
			return
		}
		step := 1 + r.IntN(2)
		if m.replicas > firstReplicas {
			step = firstReplicas - m.replicas
		}
		if err := m.scale(context.WithoutCancel(ctx), step); err != nil {
			m.abort(err)
		}
	}
}

func (m *machines) scale(ctx context.Context, step int) error {
	m.mu.Lock()
	m.mayLaunch, m.mayDelete = m.mayLaunch+max(step, 0), m.mayDelete+max(-step, 0)
	m.mu.Unlock()
	m.replicas += step
	return await(ctx, "the set to be scaled", func(ctx context.Context) error {
		return m.patch(ctx, object(v1alpha1.GroupVersion.String(), "MachineSet", "fleet"), `{"spec": {"replicas": %d}}`, m.replicas)
	})
}

// lose makes an instance vanish. It takes one whose launch the operator has recorded: of any other, the
// protocol lets it ask for a launch again.
func (m *machines) lose(ctx context.Context) bool {
	var list v1alpha1.MachineList
	if m.api.List(ctx, &list) != nil {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, machine := range list.Items {
		if uid := string(machine.UID); machine.Status.Phase == v1alpha1.PhaseRunning && m.agents[uid] != nil {
			m.stopAgent(uid)
			m.cloud.Vanish(uid)
			m.lost, m.mayLaunch = append(m.lost, uid), m.mayLaunch+1
			return true
		}
	}
	return false
}

func (m *machines) instances() (uids []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for uid := range m.agents {
		uids = append(uids, uid)
	}
	return uids
}

// check finds an instance that has outlived its Machine, before the collection of orphans could hide it.
func (m *machines) check(ctx context.Context) {
	before := m.instances()
	var list v1alpha1.MachineList
	if m.api.List(ctx, &list) != nil {
		return
	}
	for _, uid := range m.instances() {
		if slices.Contains(before, uid) && !hasMachine(list, uid) {
			m.violate("the instance of Machine %s has leaked: it runs, and the Machine is gone", uid)
		}
	}
}

func hasMachine(list v1alpha1.MachineList, uid string) bool {
	return slices.ContainsFunc(list.Items, func(machine v1alpha1.Machine) bool { return string(machine.UID) == uid })
}

func (m *machines) settled(ctx context.Context) error {
	if err := m.matchesSet(ctx); err != nil {
		return err
	}
	// On a slow machine every scale-down may have been undone before a leader saw it.
	if err := m.requireCounted(actTerminated); err != nil {
		return errors.Join(err, m.scale(ctx, -1))
	}
	for range m.lost {
		m.count(actReplaced)
	}
	return nil
}

func (m *machines) matchesSet(ctx context.Context) error {
	var list v1alpha1.MachineList
	var accounts corev1.ServiceAccountList
	if err := errors.Join(m.api.List(ctx, &list), m.api.List(ctx, &accounts, client.InNamespace(operatorNamespace))); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	err := unless(len(list.Items) == m.replicas && m.cloud.Live() == m.replicas, "%d Machines and %d instances for %d replicas", len(list.Items), m.cloud.Live(), m.replicas)
	for _, machine := range list.Items {
		err = errors.Join(err, unless(machine.Status.Phase == v1alpha1.PhaseRunning && m.agents[string(machine.UID)] != nil,
			"Machine %s is %s or has no instance: %v", machine.Name, machine.Status.Phase, machine.Status.Conditions))
	}
	for _, account := range accounts.Items {
		uid, agent := strings.CutPrefix(account.Name, "holdfast-agent-")
		err = errors.Join(err, unless(!agent || hasMachine(list, uid), "the account %s has outlived its Machine", account.Name))
	}
	return err
}
