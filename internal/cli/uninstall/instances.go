package uninstall

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

// maxNamed is how many blockers a refusal names.
const maxNamed = 20

// checkInstances fails if an instance might be left with nobody to end it. A Machine with no instance ID
// counts too, since the operator may have stopped between a launch and its record.
func (r *run) checkInstances(ctx context.Context) error {
	// A limited install has no Machines and no right to them, but the flag may have been given for one that is not limited.
	fatal := func(err error) bool {
		return err != nil && (len(r.WatchNamespaces) == 0 || !apierrors.IsForbidden(err))
	}
	var blockers []string
	if err := each(ctx, r, &v1alpha1.MachineList{}, func(m *v1alpha1.Machine) error {
		switch {
		case m.ProviderName() == "" || m.Is(agentapi.ConditionInstanceDeleted):
		case m.Status.InstanceID != "":
			blockers = append(blockers, fmt.Sprintf("Machine %s has instance %s", nameOf(m), m.Status.InstanceID))
		default:
			blockers = append(blockers, fmt.Sprintf("Machine %s may have an instance", nameOf(m)))
		}
		return nil
	}); fatal(err) {
		return fmt.Errorf("look for Machines: %w", err)
	}
	if err := each(ctx, r, &v1alpha1.ProviderList{}, func(p *v1alpha1.Provider) error {
		if p.Status.Instances > 0 {
			blockers = append(blockers, fmt.Sprintf("Provider %s reports instances: %d", p.Name, p.Status.Instances))
		}
		return nil
	}); fatal(err) {
		return fmt.Errorf("look for Providers: %w", err)
	}
	if len(blockers) == 0 {
		return nil
	}
	if more := len(blockers) - maxNamed; more > 0 {
		blockers = append(blockers[:maxNamed], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("refusing to uninstall, since instances would be orphaned:\n%s\n"+
		"With the operator running, delete the MachineSets and Machines, and wait until no Provider reports an instance", strings.Join(blockers, "\n"))
}
