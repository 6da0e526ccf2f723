package main

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
	"github.com/holdfast-operator/holdfast/test/rig/controlplane"
)

const stateMirror = `
apiVersion: v1
kind: Secret
metadata: {name: destination, namespace: holdfast-system}
data: {kubeconfig: %s}
---
apiVersion: holdfast.dev/v1alpha1
kind: StateMirror
metadata: {name: chaos}
spec:
  sources: [{apiVersion: example.com/v1, kind: Network, fields: [.status.state], references: .status.resources}]
  destination: {namespace: default, kubeconfigSecretRef: {name: destination, key: kubeconfig}}
`

// mirror changes Networks and their Secrets, and reads their snapshots straight from the second API server.
type mirror struct {
	*world
	store    snapshot.Store
	networks []*network
	reading  sync.Mutex
}

// The versions of a network's state and Secret count up from 1.
type network struct {
	name, snapshot string
	padding        int
	state, secret  versions
}

type versions struct {
	written atomic.Int64
	copied  int64
}

func newMirror(w *world) *mirror {
	// The last is large enough to be stored in parts.
	return &mirror{world: w, networks: []*network{{name: "small", padding: 10}, {name: "medium", padding: 10_000}, {name: "large", padding: 600_000}}}
}

// content is the one value that a version may have.
func content(version int64, padding int) string {
	noise := make([]byte, padding)
	_, _ = rand.NewChaCha8([32]byte{byte(version), byte(version >> 8)}).Read(noise)
	return fmt.Sprintf("%d:%s", version, base64.StdEncoding.EncodeToString(noise))
}

func (m *mirror) start(ctx context.Context) error {
	if err := m.startDestination(ctx); err != nil {
		return err
	}
	for _, n := range m.networks {
		err := errors.Join(m.create(ctx, object("v1", "Secret", n.name)), m.create(ctx, object("example.com/v1", "Network", n.name)))
		if err := errors.Join(err, m.writeSecret(ctx, n), m.writeState(ctx, n)); err != nil {
			return err
		}
	}
	return await(ctx, "the first snapshots", m.settled)
}

func (m *mirror) startDestination(ctx context.Context) error {
	cp, err := controlplane.Start(ctx, controlplane.Options{NoControllerManager: true})
	if err != nil {
		return err
	}
	if _, err := cp.Kubectl(ctx, "apply", "-n", namespace, "-k", "config/destination"); err != nil {
		return err
	}
	token, err := cp.Kubectl(ctx, "create", "token", "holdfast-mirror", "--duration=24h")
	if err != nil {
		return err
	}
	m.store = snapshot.Store{Namespace: namespace, Mirror: "chaos"}
	if m.store.Client, _, err = snapshot.Connect(cp.Config); err != nil {
		return err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(cp.Config))
	if err != nil {
		return err
	}
	proxy, err := proxyTo(cp.Config.Host, transport)
	if err != nil {
		return err
	}
	l := newLink("destination", proxy)
	l.StartTLS()
	m.destinationLinks.add(l)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: l.Certificate().Raw})
	return m.apply(ctx, fmt.Sprintf(stateMirror, base64.StdEncoding.EncodeToString(kubeconfig(l.URL, ca, token))))
}

func (m *mirror) writeState(ctx context.Context, n *network) error {
	state := content(n.state.written.Add(1), n.padding)
	return m.awaitPatch(ctx, object("example.com/v1", "Network", n.name),
		`{"status": {"state": %q, "resources": [{"name": "key", "resourceRef": {"apiVersion": "v1", "kind": "Secret", "name": %q}}]}}`, state, n.name)
}

func (m *mirror) writeSecret(ctx context.Context, n *network) error {
	value := content(n.secret.written.Add(1), secretPadding)
	return m.awaitPatch(ctx, object("v1", "Secret", n.name), `{"stringData": {"value": %q}}`, value)
}

const secretPadding = 32

func (m *mirror) churn(ctx, faults context.Context) (err error) {
	for r, turn := m.random("mirror"), 0; err == nil && pause(faults, around(r, m.pace(time.Second))); turn++ {
		write := []func(context.Context, *network) error{m.writeState, m.writeSecret}[turn%2]
		err = write(ctx, m.networks[r.IntN(len(m.networks))])
	}
	return err
}

func (m *mirror) check(ctx context.Context) {
	m.reading.Lock()
	defer m.reading.Unlock()
	for _, n := range m.networks {
		if n.snapshot != "" {
			m.read(ctx, n)
		}
	}
}

// read checks that a snapshot that once existed still does, is whole, and is no older than at the last read.
func (m *mirror) read(ctx context.Context, n *network) {
	head, err := m.store.Head(ctx, n.snapshot)
	if err != nil {
		return
	}
	if head == nil {
		m.violate("the snapshot of Network %s is lost", n.name)
		return
	}
	store := m.store
	store.Cluster = head.Spec.Source.Cluster
	stored, err := store.Load(ctx, head)
	if errors.Is(err, snapshot.ErrDamaged) {
		// The parts of a snapshot that has been replaced since we read it are rightly gone.
		if again, _ := store.Head(ctx, n.snapshot); again != nil && again.ResourceVersion == head.ResourceVersion {
			m.violate("the snapshot of Network %s cannot be read: %v", n.name, err)
		}
	}
	if err != nil {
		return
	}
	var state, secret string
	for _, field := range stored.Fields {
		if strings.Join(field.Path, ".") == "status.state" {
			state, _ = field.Value.(string)
		}
	}
	for _, s := range stored.Secrets {
		secret = string(s.Data["value"])
	}
	m.compare("state of Network "+n.name, state, n.padding, &n.state, sawCopied)
	m.compare("Secret of Network "+n.name, secret, secretPadding, &n.secret, sawSecretCopied)
}

func (m *mirror) compare(what, value string, padding int, v *versions, outcome string) {
	prefix, _, _ := strings.Cut(value, ":")
	switch version, err := strconv.ParseInt(prefix, 10, 64); {
	case err != nil || version > v.written.Load() || value != content(version, padding):
		m.violate("the stored %s was never written: %.40q", what, value)
	case version < v.copied:
		m.violate("the stored %s went back from version %d to %d", what, v.copied, version)
	case version > v.copied:
		if v.copied = version; version > 1 {
			m.count(outcome)
		}
	}
}

func (m *mirror) settled(ctx context.Context) error {
	var status v1alpha1.StateMirror
	items, err := m.store.List(ctx)
	if err := errors.Join(err, m.api.Get(ctx, client.ObjectKey{Name: "chaos"}, &status)); err != nil {
		return err
	}
	m.reading.Lock()
	defer m.reading.Unlock()
	for _, n := range m.networks {
		for _, item := range items {
			if summary, ok := item.Summary(); ok && summary.Source.Name == n.name && n.snapshot == "" {
				n.snapshot = item.Name
			}
		}
		if n.snapshot != "" {
			m.read(ctx, n)
		}
		err = errors.Join(err, unless(n.state.copied == n.state.written.Load() && n.secret.copied == n.secret.written.Load(),
			"the snapshot of Network %s is behind: %v", n.name, status.Status.Conditions))
	}
	return errors.Join(err, unless(int(status.Status.Synced) == len(m.networks), "the mirror's status is behind: %+v", status.Status))
}
