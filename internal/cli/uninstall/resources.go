package uninstall

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/identity"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/machine"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

// removeFinalizers takes our finalizers off one of our own resources. It comes after whatever that resource
// records is cleaned up, so that a failure cannot lose the record.
func (r *run) removeFinalizers(ctx context.Context, kind string, obj client.Object) error {
	return edit(ctx, r, "remove the finalizer of "+kind, obj, func(obj client.Object) bool { return dropFinalizers(obj, hold.Prefix) })
}

func (r *run) cleanPolicies(ctx context.Context) error {
	return each(ctx, r, &v1alpha1.HeartbeatPolicyList{}, func(policy *v1alpha1.HeartbeatPolicy) error {
		if where := policy.Status.MarksIn; where != nil {
			if err := r.sweep(ctx, "remove the mark", *where, func(obj *metav1.PartialObjectMetadata) bool {
				_, marked := heartbeat.ReadMark(obj)
				delete(obj.Annotations, heartbeat.AnnotationMark)
				return marked
			}); err != nil {
				return err
			}
		}
		if err := edit(ctx, r, "remove the approval of HeartbeatPolicy", policy, func(p *v1alpha1.HeartbeatPolicy) bool {
			_, approved := p.Annotations[heartbeat.AnnotationApproval]
			delete(p.Annotations, heartbeat.AnnotationApproval)
			return approved
		}); err != nil {
			return err
		}
		return r.removeFinalizers(ctx, "HeartbeatPolicy", policy)
	})
}

func (r *run) cleanSignals(ctx context.Context) error {
	return each(ctx, r, &v1alpha1.SignalList{}, func(s *v1alpha1.Signal) error {
		if scope := s.Status.EffectsIn; scope != nil {
			writer, keys, err := signal.Leftovers(ctx, r.Kinds, s.Name, *scope, signal.Nothing)
			for _, key := range keys {
				err = errors.Join(err, r.change(fmt.Sprintf("undo the effect of Signal %s on %s %s", s.Name, scope.Kind, cache.ObjectName(key)), func() error {
					return writer.Write(ctx, key, signal.Nothing, time.Now())
				}))
			}
			if err != nil {
				return err
			}
		}
		return edit(ctx, r, "remove the finalizer and poll request of Signal", s, func(s *v1alpha1.Signal) bool {
			_, asked := s.Annotations[signal.AnnotationPoll]
			delete(s.Annotations, signal.AnnotationPoll)
			return dropFinalizers(s, hold.Prefix) || asked
		})
	})
}

func (r *run) cleanMirrors(ctx context.Context) error {
	return each(ctx, r, &v1alpha1.StateMirrorList{}, func(mirror *v1alpha1.StateMirror) (err error) {
		for _, where := range mirror.Status.FinalizersIn {
			err = errors.Join(err, r.sweep(ctx, "remove the mirror's finalizer", where, func(obj *metav1.PartialObjectMetadata) bool {
				return dropFinalizers(obj, snapshot.SourceFinalizerPrefix)
			}))
		}
		if err != nil {
			return err
		}
		return r.removeFinalizers(ctx, "StateMirror", mirror)
	})
}

// sweep strips every object of a target's kind in its namespaces, whether or not it still matches the selector.
func (r *run) sweep(ctx context.Context, what string, where v1alpha1.Target, strip kinds.Edit) error {
	kind, found, err := r.Kinds.FindAnyVersion(ctx, where.APIVersion, where.Kind)
	if !found {
		return err
	}
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: kind.Resource.GroupVersion().String(), Kind: kind.Name + "List"}}
	for _, namespace := range kinds.OrAll(where.Namespaces) {
		err = errors.Join(err, each(ctx, r, list, func(obj *metav1.PartialObjectMetadata) error {
			if !strip(obj) {
				return nil
			}
			return r.change(fmt.Sprintf("%s on %s %s", what, kind.Name, nameOf(obj)), func() error {
				return r.Kinds.Edit(ctx, kind, kinds.KeyOf(obj), strip)
			})
		}, client.InNamespace(namespace)))
	}
	return err
}

func (r *run) cleanMachines(ctx context.Context) error {
	return errors.Join(
		each(ctx, r, &corev1.NodeList{}, func(node *corev1.Node) error {
			return edit(ctx, r, "withdraw the claim on Node", node, machine.Unclaim)
		}),
		each(ctx, r, &corev1.ServiceAccountList{}, func(account *corev1.ServiceAccount) error {
			if !strings.HasPrefix(account.Name, agentapi.AccountName("")) || account.Annotations[machine.AnnotationMachine] == "" {
				return nil
			}
			return r.remove(ctx, "ServiceAccount", account) // It owns the Role for its tokens.
		}, client.InNamespace(r.Namespace), client.MatchingLabels{identity.LabelManagedBy: identity.Manager}),
		each(ctx, r, &v1alpha1.MachineList{}, func(m *v1alpha1.Machine) error {
			grant := client.ObjectKey{Namespace: m.Namespace, Name: agentapi.AccountName(string(m.UID))}
			if err := errors.Join(r.removeManaged(ctx, "RoleBinding", grant, &rbacv1.RoleBinding{}), r.removeManaged(ctx, "Role", grant, &rbacv1.Role{})); err != nil {
				return err
			}
			return r.removeFinalizers(ctx, "Machine", m)
		}),
		each(ctx, r, &v1alpha1.MachineSetList{}, func(set *v1alpha1.MachineSet) error { return r.removeFinalizers(ctx, "MachineSet", set) }),
		each(ctx, r, &v1alpha1.ProviderList{}, func(provider *v1alpha1.Provider) error { return r.removeFinalizers(ctx, "Provider", provider) }),
	)
}
