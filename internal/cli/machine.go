package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/machine"
)

const machineKindName, setKindName, providerKindName = "Machine", "MachineSet", "Provider"

var machineKind = &kind{
	gvk:         v1alpha1.GroupVersion.WithKind(machineKindName),
	aliases:     []string{"machines"},
	columns:     []string{"STATE", "REASON", "HELD", "STAGE", "DEADLINE"},
	wideColumns: []string{"PROVIDER", "INSTANCE", "NODES", "MESSAGE"},
	list:        listOf(&v1alpha1.MachineList{}, describeMachine),
	why:         whyMachine,
}

var setKind = &kind{
	gvk:         v1alpha1.GroupVersion.WithKind(setKindName),
	aliases:     []string{"machinesets"},
	columns:     []string{"STATE", "READY", "UP-TO-DATE", "TERMINATING"},
	wideColumns: []string{"MESSAGE"},
	list:        listOf(&v1alpha1.MachineSetList{}, describeSet),
	why:         whySet,
}

var providerKind = &kind{
	gvk:           v1alpha1.GroupVersion.WithKind(providerKindName),
	aliases:       []string{"providers"},
	clusterScoped: true,
	columns:       []string{"STATE", "MACHINES", "INSTANCES", "ORPHANS"},
	wideColumns:   []string{"URL", "MESSAGE"},
	list:          listOf(&v1alpha1.ProviderList{}, describeProvider),
	why:           whyProvider,
}

// stateReady is the state of a set or a Provider that is Ready, with its breaker closed.
const stateReady = "Ready"

// machineItem is a Machine in `holdfast status -o json`. Scripts depend on its fields.
type machineItem struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	State     string    `json:"state"`
	Reason    string    `json:"reason"`
	Message   string    `json:"message"`
	Ready     bool      `json:"ready"`
	Held      bool      `json:"held"`
	Set       string    `json:"set,omitempty"`
	Provider  string    `json:"provider,omitempty"`
	Instance  string    `json:"instance,omitempty"`
	Nodes     []string  `json:"nodes,omitempty"`
	Stage     string    `json:"stage,omitempty"`
	Deadline  time.Time `json:"deadline,omitzero"`
}

// setItem is a MachineSet in `holdfast status -o json`. Scripts depend on its fields.
type setItem struct {
	Kind        string `json:"kind"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	State       string `json:"state"`
	Message     string `json:"message"`
	Desired     int32  `json:"desired"`
	Ready       int32  `json:"ready"`
	Updated     int32  `json:"updated"`
	Terminating int32  `json:"terminating"`
}

// providerItem is a Provider in `holdfast status -o json`. Scripts depend on its fields.
type providerItem struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	State     string `json:"state"`
	Message   string `json:"message"`
	URL       string `json:"url"`
	Machines  int32  `json:"machines"`
	Instances int32  `json:"instances"`
	Orphans   int32  `json:"orphans"`
}

func describeMachine(m *v1alpha1.Machine) machineItem {
	item := machineItem{
		Kind: machineKindName, Namespace: m.Namespace, Name: m.Name, State: string(cmp.Or(m.Status.Phase, v1alpha1.PhasePending)),
		Reason: stateNotObserved, Message: "The operator has not acted on this yet", Held: m.Is(agentapi.ConditionHeld),
		Provider: m.ProviderName(), Instance: m.Status.InstanceID, Nodes: m.Status.Nodes,
	}
	if set := m.Set(); set != nil {
		item.Set = set.Name
	}
	source := agentapi.ConditionReady
	if m.DeletionTimestamp != nil {
		source = machine.TerminationStages[machine.StageOf(m)].Condition
		item.State, item.Stage, item.Deadline = string(v1alpha1.PhaseTerminating), source, m.Status.TerminationDeadline.Time()
	} else {
		item.Ready = m.Is(agentapi.ConditionReady)
	}
	if c := m.Condition(source); c != nil {
		item.Reason, item.Message = c.Reason, c.Message
	}
	return item
}

// conditionState sums up a set or a Provider. An open breaker comes first, since it hides behind other reasons.
func conditionState(obj metav1.Object, observed int64, conditions []metav1.Condition) (state, message string) {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	switch {
	case ready == nil || observed != obj.GetGeneration():
		return stateNotObserved, "The operator has not acted on this version"
	case meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionBreakerOpen):
		return v1alpha1.ConditionBreakerOpen, meta.FindStatusCondition(conditions, v1alpha1.ConditionBreakerOpen).Message
	case ready.Status != metav1.ConditionTrue:
		return ready.Reason, ready.Message
	}
	return stateReady, ready.Message
}

func describeSet(set *v1alpha1.MachineSet) setItem {
	s := set.Status
	item := setItem{
		Kind: setKindName, Namespace: set.Namespace, Name: set.Name,
		Desired: ptr.Deref(set.Spec.Replicas, 1), Ready: s.ReadyReplicas, Updated: s.UpdatedReplicas, Terminating: s.TerminatingReplicas,
	}
	item.State, item.Message = conditionState(set, s.ObservedGeneration, s.Conditions)
	return item
}

func describeProvider(p *v1alpha1.Provider) providerItem {
	s := p.Status
	item := providerItem{Kind: providerKindName, Name: p.Name, URL: p.Spec.URL, Machines: s.Machines, Instances: s.Instances, Orphans: s.Orphans}
	item.State, item.Message = conditionState(p, s.ObservedGeneration, s.Conditions)
	return item
}

func (i machineItem) cells(now time.Time) []string {
	return []string{
		i.State, i.Reason, fmt.Sprint(i.Held), i.Stage, output.Relative(i.Deadline, now),
		i.Provider, i.Instance, strings.Join(i.Nodes, ","), i.Message,
	}
}

func (i setItem) cells(time.Time) []string {
	return []string{i.State, fmt.Sprintf("%d/%d", i.Ready, i.Desired), fmt.Sprint(i.Updated), fmt.Sprint(i.Terminating), i.Message}
}

func (i providerItem) cells(time.Time) []string {
	return []string{i.State, fmt.Sprint(i.Machines), fmt.Sprint(i.Instances), fmt.Sprint(i.Orphans), i.URL, i.Message}
}
