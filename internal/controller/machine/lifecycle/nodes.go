package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

const (
	maxListedNodes = 64
	// statusReport is how often a kubelet with nothing new to say writes its Node's status, with some slack.
	statusReport = 6 * time.Minute
)

// nodeClaims ties Nodes to their Machines. A claim is recorded on the Node, which neither a tenant nor an
// agent can write. We make one only for a provider ID that the provider gave, and an admin may make one by hand.
type nodeClaims struct {
	client   client.Client
	live     client.Reader
	recorder *events.Recorder
}

func hasClaim(node client.Object) bool {
	return node.GetLabels()[machine.LabelClaim] != "" || controllerutil.ContainsFinalizer(node, machine.Finalizer)
}

func claimable(node *corev1.Node) bool {
	return node.Labels[machine.LabelClaim] == "" && node.DeletionTimestamp == nil
}

func (c nodeClaims) cached(ctx context.Context, index, value string) ([]corev1.Node, error) {
	var list corev1.NodeList
	err := c.client.List(ctx, &list, client.MatchingFields{index: value})
	slices.SortFunc(list.Items, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return list.Items, err
}

// liveClaimed reads a Node live, and returns nil unless it exists and is claimed by m.
func (c nodeClaims) liveClaimed(ctx context.Context, m *v1alpha1.Machine, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := c.live.Get(ctx, client.ObjectKey{Name: name}, node); err != nil || node.Labels[machine.LabelClaim] != string(m.UID) {
		return nil, client.IgnoreNotFound(err)
	}
	return node, nil
}

// edit reads a Node live and writes what change does to it, if anything.
func (c nodeClaims) edit(ctx context.Context, name string, change func(*corev1.Node)) error {
	node := &corev1.Node{}
	if err := c.live.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return client.IgnoreNotFound(err)
	}
	before := node.DeepCopy()
	change(node)
	if equality.Semantic.DeepEqual(before, node) {
		return nil
	}
	if err := c.client.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("patch Node %s: %w", name, err)
	}
	return nil
}

// claim claims the free Nodes with a provider ID that has just come from the provider.
func (c nodeClaims) claim(ctx context.Context, s *scope, providerID string) error {
	s.memory.providerID = providerID
	nodes, err := c.cached(ctx, machine.ByProviderID, providerID)
	for _, cached := range nodes {
		if !claimable(&cached) {
			continue
		}
		if err := c.claimIf(ctx, s.m, cached.Name, func(node *corev1.Node) bool { return claimable(node) && node.Spec.ProviderID == providerID }); err != nil {
			return err
		}
	}
	return err
}

// claimIf claims a Node if a live read shows it to be the Machine's, and posts an Event once that is stored.
func (c nodeClaims) claimIf(ctx context.Context, m *v1alpha1.Machine, name string, ours func(*corev1.Node) bool) error {
	var claimed *corev1.Node
	err := c.edit(ctx, name, func(node *corev1.Node) {
		if !ours(node) {
			return
		}
		metav1.SetMetaDataLabel(&node.ObjectMeta, machine.LabelClaim, string(m.UID))
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, machine.AnnotationMachine, client.ObjectKeyFromObject(m).String())
		if controllerutil.AddFinalizer(node, machine.Finalizer) {
			claimed = node
		}
	})
	if err == nil && claimed != nil {
		c.recorder.Record(ctx, m, nodeClaimedEvent(claimed))
	}
	return err
}

// sync returns the Machine's Nodes as cached, lists them in its status, and completes any
// claim that an admin has begun.
func (c nodeClaims) sync(ctx context.Context, s *scope) ([]corev1.Node, error) {
	// The cache may not show a claim of a moment ago, and then still has the Node as free. Those are
	// read first, so that none slips between the two. Whatever is done to a Node, its claim is checked live.
	free, err := c.cached(ctx, machine.ByProviderID, s.memory.providerID)
	if err != nil {
		return nil, err
	}
	nodes, err := c.cached(ctx, machine.ByUID, string(s.m.UID))
	if err != nil {
		return nil, err
	}
	for _, cached := range nodes {
		if cached.DeletionTimestamp != nil || controllerutil.ContainsFinalizer(&cached, machine.Finalizer) {
			continue
		}
		if err := c.claimIf(ctx, s.m, cached.Name, func(node *corev1.Node) bool {
			return node.Labels[machine.LabelClaim] == string(s.m.UID) && node.DeletionTimestamp == nil
		}); err != nil {
			return nil, err
		}
	}
	// The status leaves out the free Nodes, since one may have appeared after the last claim was made.
	s.m.Status.Nodes = nil
	for _, node := range nodes[:min(len(nodes), maxListedNodes)] {
		s.m.Status.Nodes = append(s.m.Status.Nodes, node.Name)
	}
	for _, node := range free {
		if claimable(&node) && !slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == node.Name }) {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// nodesEnding names a Node whose deletion ends m, if there is one, and warns of Nodes that are in doubt.
//
// A kubelet chooses its own provider ID, so of several Nodes with one ID any may be another computer's,
// or a leftover. They are all drained with the Machine, which harms none but such a Node, but deleting
// one must not end the others.
func nodesEnding(m *v1alpha1.Machine, nodes []corev1.Node) (deleted string, doubts []events.Event) {
	for i, node := range nodes {
		other := slices.IndexFunc(nodes, func(n corev1.Node) bool { return n.Name != node.Name && n.DeletionTimestamp == nil })
		inDoubt := other >= 0 && node.Spec.ProviderID != "" && node.Spec.ProviderID == m.Status.ProviderID
		switch {
		case node.DeletionTimestamp != nil && !inDoubt:
			return node.Name, nil
		case node.DeletionTimestamp != nil:
			doubts = append(doubts, nodeDeletionHeldEvent(&nodes[i], nodes[other].Name))
		case inDoubt && len(doubts) == 0:
			doubts = append(doubts, severalNodesEvent(&nodes[i], nodes[other].Name))
		}
	}
	return "", doubts
}

// follow deletes the Machine if someone has deleted its Node. The Node's finalizer keeps it until the
// Machine has terminated.
func (c nodeClaims) follow(ctx context.Context, s *scope) error {
	nodes, err := c.sync(ctx, s)
	if err != nil {
		return err
	}
	deleted, doubts := nodesEnding(s.m, nodes)
	s.warnings = append(s.warnings, doubts...)
	if deleted == "" {
		return nil
	}
	node, err := c.liveClaimed(ctx, s.m, deleted)
	if err != nil || node == nil || node.DeletionTimestamp == nil {
		return err
	}
	if err := c.client.Delete(ctx, s.m.DeepCopy(), client.Preconditions{UID: &s.m.UID}); err != nil {
		return err
	}
	c.recorder.Record(ctx, s.m, nodeDeletedEvent(deleted))
	return nil
}

// kubeletReports goes by each Node's Lease, or by its status if it has none.
func (c nodeClaims) kubeletReports(ctx context.Context, s *scope) (bool, error) {
	nodes, err := c.cached(ctx, machine.ByUID, string(s.m.UID))
	for _, cached := range nodes {
		var lease coordinationv1.Lease
		if err := c.live.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: cached.Name}, &lease); client.IgnoreNotFound(err) != nil {
			return false, err
		}
		if renewed := lease.Spec.RenewTime; renewed != nil {
			if s.now.Sub(renewed.Time) < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 40))*time.Second {
				return true, nil
			}
			continue
		}
		node, err := c.liveClaimed(ctx, s.m, cached.Name)
		if err != nil {
			return false, err
		}
		if node != nil && slices.ContainsFunc(node.Status.Conditions, func(ready corev1.NodeCondition) bool {
			return ready.Type == corev1.NodeReady && ready.Status != corev1.ConditionUnknown && s.now.Sub(ready.LastHeartbeatTime.Time) < statusReport
		}) {
			return true, nil
		}
	}
	return false, err
}
