package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

// A claim is recorded on the Node, which neither a tenant nor an agent can write. We make one only on
// the provider's word, and an admin may make one by hand.

const maxListedNodes = 64

func hasClaim(node client.Object) bool {
	return node.GetLabels()[machine.LabelClaim] != "" || controllerutil.ContainsFinalizer(node, machine.Finalizer)
}

func claimable(node *corev1.Node) bool {
	return node.Labels[machine.LabelClaim] == "" && node.DeletionTimestamp == nil
}

func (r *reconciler) cachedNodes(ctx context.Context, index, value string) ([]corev1.Node, error) {
	var list corev1.NodeList
	err := r.client.List(ctx, &list, client.MatchingFields{index: value})
	slices.SortFunc(list.Items, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return list.Items, err
}

// liveNode returns nil unless the Node exists and is claimed by this Machine.
func (p *pass) liveNode(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := p.live.Get(ctx, client.ObjectKey{Name: name}, node); err != nil || node.Labels[machine.LabelClaim] != string(p.m.UID) {
		return nil, client.IgnoreNotFound(err)
	}
	return node, nil
}

// editNode reads a Node live and writes what edit changes, if anything.
func (r *reconciler) editNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	node := &corev1.Node{}
	if err := r.live.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return client.IgnoreNotFound(err)
	}
	before := node.DeepCopy()
	if edit(node); equality.Semantic.DeepEqual(before, node) {
		return nil
	}
	if err := r.client.Patch(ctx, node, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("patch Node %s: %w", name, err)
	}
	return nil
}

// claimNodes claims the free Nodes with a provider ID that has just come from the provider.
func (p *pass) claimNodes(ctx context.Context, providerID string) error {
	p.memory.providerID = providerID
	nodes, err := p.cachedNodes(ctx, machine.ByProviderID, providerID)
	for _, cached := range nodes {
		if !claimable(&cached) {
			continue
		}
		if err := p.claimIf(ctx, cached.Name, func(node *corev1.Node) bool { return claimable(node) && node.Spec.ProviderID == providerID }); err != nil {
			return err
		}
	}
	return err
}

// claimIf claims a Node if a live read shows it to be the Machine's, and says so once that is stored.
func (p *pass) claimIf(ctx context.Context, name string, ours func(*corev1.Node) bool) error {
	var claimed *corev1.Node
	err := p.editNode(ctx, name, func(node *corev1.Node) {
		if !ours(node) {
			return
		}
		metav1.SetMetaDataLabel(&node.ObjectMeta, machine.LabelClaim, string(p.m.UID))
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, machine.AnnotationMachine, client.ObjectKeyFromObject(p.m).String())
		if controllerutil.AddFinalizer(node, machine.Finalizer) {
			claimed = node
		}
	})
	if err == nil && claimed != nil {
		p.board.Post(ctx, p.m, events.Notice{Reason: "NodeClaimed", Related: claimed, Message: "Node " + name + " ends with this Machine"})
	}
	return err
}

// claimedNodes returns the Machine's Nodes as cached, lists them in its status, and completes any
// claim that an admin has begun.
func (p *pass) claimedNodes(ctx context.Context) ([]corev1.Node, error) {
	// The cache may not show a claim of a moment ago, and then still has the Node as free. Those are
	// read first, so that none slips between the two. Whatever is done to a Node, its claim is checked live.
	free, err := p.cachedNodes(ctx, machine.ByProviderID, p.memory.providerID)
	if err != nil {
		return nil, err
	}
	nodes, err := p.cachedNodes(ctx, machine.ByUID, string(p.m.UID))
	if err != nil {
		return nil, err
	}
	for _, cached := range nodes {
		if cached.DeletionTimestamp != nil || controllerutil.ContainsFinalizer(&cached, machine.Finalizer) {
			continue
		}
		if err := p.claimIf(ctx, cached.Name, func(node *corev1.Node) bool {
			return node.Labels[machine.LabelClaim] == string(p.m.UID) && node.DeletionTimestamp == nil
		}); err != nil {
			return nil, err
		}
	}
	for _, node := range free {
		if claimable(&node) && !slices.ContainsFunc(nodes, func(n corev1.Node) bool { return n.Name == node.Name }) {
			nodes = append(nodes, node)
		}
	}
	p.m.Status.Nodes = nil
	for _, node := range nodes[:min(len(nodes), maxListedNodes)] {
		p.m.Status.Nodes = append(p.m.Status.Nodes, node.Name)
	}
	return nodes, nil
}

// nodesEnding names a Node whose deletion ends m, if there is one, and warns of Nodes that are in doubt.
//
// A kubelet chooses its own provider ID, so of several Nodes with one ID any may be another computer's,
// or a leftover. They are all drained with the Machine, which harms none but such a Node, but deleting
// one must not end the others.
func nodesEnding(m *v1alpha1.Machine, nodes []corev1.Node) (deleted string, doubts []events.Notice) {
	for i, node := range nodes {
		other := slices.IndexFunc(nodes, func(n corev1.Node) bool { return n.Name != node.Name && n.DeletionTimestamp == nil })
		inDoubt := other >= 0 && node.Spec.ProviderID != "" && node.Spec.ProviderID == m.Status.ProviderID
		switch {
		case node.DeletionTimestamp != nil && !inDoubt:
			return node.Name, nil
		case node.DeletionTimestamp != nil:
			doubts = append(doubts, events.Notice{Warning: true, Reason: "NodeDeletionHeld", Related: &nodes[i], Message: fmt.Sprintf(
				"Node %s was deleted, but the Machine also has Node %s. Delete the Machine to end both, or remove the label %s from %[1]s to let only that go",
				node.Name, nodes[other].Name, machine.LabelClaim)})
		case inDoubt && len(doubts) == 0:
			doubts = append(doubts, events.Notice{Warning: true, Reason: "SeveralNodes", Related: &nodes[i], Message: fmt.Sprintf(
				"Node %s gives the instance's provider ID, and the Machine also has Node %s. Check that both are on this instance", node.Name, nodes[other].Name)})
		}
	}
	return "", doubts
}

// followNodeOut deletes the Machine of a Node that someone has deleted. The Node's finalizer keeps it
// until the Machine has terminated.
func (p *pass) followNodeOut(ctx context.Context, name string) error {
	node, err := p.liveNode(ctx, name)
	if err != nil || node == nil || node.DeletionTimestamp == nil {
		return err
	}
	if err := p.client.Delete(ctx, p.m.DeepCopy(), client.Preconditions{UID: &p.m.UID}); err != nil {
		return err
	}
	p.board.Post(ctx, p.m, events.Notice{Reason: "NodeDeleted", Message: "Terminating, because Node " + name + " was deleted"})
	return nil
}

// freeNode takes our marks off a Node whose Machine is gone, as after a finalizer was removed by hand,
// or whose claim an admin has withdrawn.
func (r *reconciler) freeNode(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	node := &corev1.Node{}
	if err := r.client.Get(ctx, req.NamespacedName, node); err != nil || !hasClaim(node) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	claim := node.Labels[machine.LabelClaim]
	if owners, err := machine.List(ctx, r.client, client.MatchingFields{machine.ByUID: claim}); err != nil || len(owners) > 0 {
		return reconcile.Result{}, err
	}
	all, err := machine.List(ctx, r.live)
	if err != nil || slices.ContainsFunc(all, func(m v1alpha1.Machine) bool { return string(m.UID) == claim }) {
		return reconcile.Result{}, err
	}
	return requeue.Result(ctx, r.editNode(ctx, node.Name, func(node *corev1.Node) {
		if node.Labels[machine.LabelClaim] == claim {
			machine.Unclaim(node)
		}
	}))
}
