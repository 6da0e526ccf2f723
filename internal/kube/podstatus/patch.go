package podstatus

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Patch gathers changes to one pod, leaving out those that would change nothing.
//
// It is sent to the status subresource, which takes labels and annotations as well as conditions.
// That makes one atomic write of all three, and the operator needs no permission to change a pod's spec.
type Patch struct {
	pod  *corev1.Pod
	body patchBody
	made string
}

type patchBody struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		UID             types.UID          `json:"uid,omitempty"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Status struct {
		Conditions []conditionPatch `json:"conditions,omitempty"`
	} `json:"status"`
}

type conditionPatch struct {
	corev1.PodCondition
	Directive string `json:"$patch,omitempty"`
}

// NewPatch starts a patch against pod as it was read. It never changes pod.
func NewPatch(pod *corev1.Pod) *Patch {
	p := &Patch{pod: pod}
	p.body.Metadata.ResourceVersion = pod.ResourceVersion
	p.body.Metadata.Labels, p.body.Metadata.Annotations = map[string]*string{}, map[string]*string{}
	return p
}

// Unlocked makes the patch apply to any version of the pod, though still not to a replacement.
func (p *Patch) Unlocked() *Patch {
	p.body.Metadata.ResourceVersion, p.body.Metadata.UID = "", p.pod.UID
	return p
}

// Label sets a label, or removes it if value is nil.
func (p *Patch) Label(key string, value *string) {
	change(p.body.Metadata.Labels, p.pod.Labels, key, value)
}

// Annotation sets an annotation, or removes it if value is nil.
func (p *Patch) Annotation(key string, value *string) {
	change(p.body.Metadata.Annotations, p.pod.Annotations, key, value)
}

func change(changes map[string]*string, current map[string]string, key string, value *string) {
	old, found := current[key]
	if (value == nil && !found) || (value != nil && found && old == *value) {
		return
	}
	changes[key] = value
}

// SetCondition sets c. If the status is as before, so is the transition time.
func (p *Patch) SetCondition(c corev1.PodCondition) {
	if old := Condition(p.pod, c.Type); old != nil && old.Status == c.Status {
		if old.Reason == c.Reason && old.Message == c.Message && old.LastProbeTime.Time.Equal(c.LastProbeTime.Truncate(time.Second)) {
			return
		}
		c.LastTransitionTime = old.LastTransitionTime
	}
	p.body.Status.Conditions = append(p.body.Status.Conditions, conditionPatch{PodCondition: c})
}

// RemoveCondition removes the condition of that type.
func (p *Patch) RemoveCondition(kind corev1.PodConditionType) {
	if Condition(p.pod, kind) != nil {
		p.body.Status.Conditions = append(p.body.Status.Conditions,
			conditionPatch{PodCondition: corev1.PodCondition{Type: kind}, Directive: "delete"})
	}
}

// Condition sets the condition of that type to c, or removes it if c is nil.
func (p *Patch) Condition(kind corev1.PodConditionType, c *corev1.PodCondition) {
	if c == nil {
		p.RemoveCondition(kind)
	} else {
		p.SetCondition(*c)
	}
}

// Empty reports whether the patch changes nothing.
func (p *Patch) Empty() bool {
	return len(p.body.Metadata.Labels)+len(p.body.Metadata.Annotations)+len(p.body.Status.Conditions) == 0
}

// Apply sends the patch unless it is empty. It fails with a conflict if the pod has changed, or been
// replaced, since it was read.
func (p *Patch) Apply(ctx context.Context, c client.Client) error {
	if p.Empty() {
		return nil
	}
	data, err := json.Marshal(p.body)
	if err != nil {
		return err
	}
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: p.pod.Namespace, Name: p.pod.Name}}
	if err := c.Status().Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, data)); err != nil {
		return fmt.Errorf("patch the pod's status: %w", err)
	}
	p.made = target.ResourceVersion
	return nil
}

// Version returns the pod's resource version after Apply has written it.
func (p *Patch) Version() string { return p.made }
