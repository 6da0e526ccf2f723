package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
	"github.com/holdfast-operator/holdfast/test/rig/process"
)

const providerManifest = `
apiVersion: v1
kind: Secret
metadata: {name: %[1]s, namespace: holdfast-system}
stringData: {token: %[2]q}
---
apiVersion: holdfast.dev/v1alpha1
kind: Provider
metadata: {name: %[1]s}
spec: {url: %[3]q, tokenSecretRef: {name: %[1]s, key: token}, allowedNamespaces: [default]}
`

// cloud is a provider whose instances each run a real agent and register a Node. It checks the invariants
// of every Machine. Its owner checks whether each launch and deletion was expected.
type cloud struct {
	*world
	name               string
	fake               *fakeprovider.Provider
	onLaunch, onDelete func(uid string)

	mu sync.Mutex
	// These are keyed by Machine UID. An instance's record lasts until its Machine and Node have gone too.
	launched map[string]bool
	agents   map[string]*process.Process
	records  map[string]instanceRecord
}

type instanceRecord struct{ registered, claimed bool }

func newCloud(w *world, name string, onLaunch, onDelete func(uid string)) *cloud {
	c := &cloud{
		world: w, name: name, fake: fakeprovider.New(), onLaunch: onLaunch, onDelete: onDelete,
		launched: map[string]bool{}, agents: map[string]*process.Process{}, records: map[string]instanceRecord{},
	}
	c.fake.SetHook(c.onCall)
	return c
}

func (c *cloud) start(ctx context.Context) error {
	proxy, err := proxyTo(c.fake.URL, nil)
	if err != nil {
		return err
	}
	l := newLink("provider "+c.name, proxy)
	l.Start()
	c.providerLinks.add(l)
	return c.apply(ctx, fmt.Sprintf(providerManifest, c.name, c.fake.Token, l.URL))
}

func nodeName(uid string) string { return "machine-" + uid }

func (c *cloud) onCall(_ context.Context, call fakeprovider.Call) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch uid := call.Machine.UID; {
	case !call.After:
	case call.Op == fakeprovider.Create && c.fake.Launches(uid) > 1:
		c.violate("Machine %s was launched twice", call.Machine.Name)
	case call.Op == fakeprovider.Create && !c.launched[uid]:
		c.launched[uid], c.records[uid] = true, instanceRecord{}
		c.count(sawLaunched)
		c.onLaunch(uid)
		if err := c.startAgent(uid); err != nil {
			c.abort(err)
		}
	case call.Op == fakeprovider.Delete && c.agents[uid] != nil:
		c.onDelete(uid)
		c.stopAgent(uid)
	}
	return nil
}

func (c *cloud) startAgent(uid string) error {
	credential, _ := c.fake.Credential(uid)
	text, err := json.Marshal(credential)
	file := c.path("agents", uid+".json")
	if err := errors.Join(err, os.WriteFile(file, text, 0o600)); err != nil {
		return err
	}
	// An empty folder of processes keeps the logins to pods from holding every Machine.
	agent, err := process.Start(exec.Command(c.path("bin", "holdfast-agent"), "--credential", file, "--proc", c.path("agents", "proc")))
	if err == nil {
		c.agents[uid] = agent
	}
	return err
}

func (c *cloud) stopAgent(uid string) {
	c.agents[uid].Kill()
	delete(c.agents, uid)
}

// lose makes a running instance vanish. The cloud forgets it, so a second Create would launch again.
func (c *cloud) lose(uid string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.agents[uid] == nil {
		return false
	}
	c.stopAgent(uid)
	c.fake.Vanish(uid)
	return true
}

func (c *cloud) runs(uid string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.agents[uid] != nil
}

// joined fails until the Machine's instance runs and its Node has been seen claimed.
func (c *cloud) joined(uid string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return unless(c.agents[uid] != nil && c.records[uid].claimed, "Machine %s has no instance, or has not claimed its Node", uid)
}

// check reads in the reverse of the order in which things must end: the Machine, its Node, its instance.
// Whatever it finds gone, the rest must then be gone too. That shows a leak before the collection of orphans could hide it.
func (c *cloud) check(ctx context.Context) {
	c.mu.Lock()
	records := maps.Clone(c.records)
	c.mu.Unlock()
	var list v1alpha1.MachineList
	var nodes corev1.NodeList
	if c.api.List(ctx, &list) != nil || c.api.List(ctx, &nodes) != nil {
		return
	}
	for uid, record := range records {
		var node *corev1.Node
		if i := slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == nodeName(uid) }); i >= 0 {
			node = &nodes.Items[i]
		}
		over := c.checkMachine(ctx, uid, &record, hasMachine(list, uid), node)
		c.mu.Lock()
		if c.records[uid] = record; over {
			delete(c.records, uid)
		}
		c.mu.Unlock()
	}
}

// checkMachine checks one Machine against its instance and Node, and reports whether all three are gone.
func (c *cloud) checkMachine(ctx context.Context, uid string, record *instanceRecord, exists bool, node *corev1.Node) bool {
	own := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName(uid)}, Spec: corev1.NodeSpec{ProviderID: fakeprovider.ProviderID(uid)}}
	switch runs := c.runs(uid); {
	case runs && !exists:
		c.violate("the instance of Machine %s has leaked: it runs, and the Machine is gone", uid)
	case runs && !record.registered:
		record.registered = client.IgnoreAlreadyExists(c.api.Create(ctx, own)) == nil
	case runs && (node == nil || node.DeletionTimestamp != nil):
		c.violate("the Node of Machine %s was deleted while its instance runs", uid)
	case exists:
		record.claimed = record.claimed || (node != nil && node.Labels[machine.LabelClaim] == uid)
	case !record.claimed:
		// The Node may have joined too late for the operator to know of it.
		return client.IgnoreNotFound(c.api.Delete(ctx, own)) == nil
	case node != nil:
		c.violate("Machine %s is gone, and has left its Node behind", uid)
	default:
		c.count(sawNodeDeleted)
		return true
	}
	return false
}

func hasMachine(list v1alpha1.MachineList, uid string) bool {
	return slices.ContainsFunc(list.Items, func(machine v1alpha1.Machine) bool { return string(machine.UID) == uid })
}

// has fails unless exactly that many Machines exist, all are Running, and no deleted one has left anything behind.
func (c *cloud) has(ctx context.Context, want int) (err error) {
	var list v1alpha1.MachineList
	var accounts corev1.ServiceAccountList
	if err := errors.Join(c.api.List(ctx, &list), c.api.List(ctx, &accounts, client.InNamespace(operatorNamespace))); err != nil {
		return err
	}
	for _, account := range accounts.Items {
		uid, agent := strings.CutPrefix(account.Name, "holdfast-agent-")
		err = errors.Join(err, unless(!agent || hasMachine(list, uid), "the account %s has outlived its Machine", account.Name))
	}
	own := slices.DeleteFunc(list.Items, func(machine v1alpha1.Machine) bool { return machine.ProviderName() != c.name })
	for _, machine := range own {
		err = errors.Join(err, c.joined(string(machine.UID)),
			unless(machine.Status.Phase == v1alpha1.PhaseRunning, "Machine %s is %s: %v", machine.Name, machine.Status.Phase, machine.Status.Conditions))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(err, unless(len(own) == want && c.fake.Live() == want && len(c.records) == want,
		"%s has %d Machines, %d instances and %d Nodes, for %d wanted", c.name, len(own), c.fake.Live(), len(c.records), want))
}
