package heartbeats

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

// grant applies the ClusterRole that the policy asks for.
func (f *fleet) grant(p *policy) {
	f.Helper()
	_, role, found := strings.Cut(f.awaitReason(p, "Forbidden"), "Apply this ClusterRole: ")
	require.True(f, found)
	f.Apply(role)
}

func TestAPolicyFollowsItsKindAsItComesAndGoes(t *testing.T) {
	f := parallelFleet(t)
	f.kind = "Latecomer"
	p := f.policy()
	assert.Contains(t, f.awaitReason(p, "UnknownKind"), "install its CRD")
	f.installKind()
	f.awaitReason(p, "Observing")

	f.Kubectl("delete", "crd", "latecomers."+group)
	f.awaitReason(p, "UnknownKind")
	f.installKind()
	f.add(down, "dead")
	f.await("")
}

func TestARevokedPermissionIsReportedAndMended(t *testing.T) {
	f := parallelFleet(t)
	f.kind = "Secluded"
	f.awaitKind()
	p := f.policy()
	f.grant(p)
	f.awaitReason(p, "Observing")

	f.Kubectl("delete", "clusterrole", "holdfast-delete-secludeds."+group)
	f.awaitReason(p, "Forbidden")
	f.add(down, "dead")
	f.stays("dead")
	f.grant(p)
	f.await("")
}

func TestAPolicyThatMayNotClearItsMarksCanStillBeDeleted(t *testing.T) {
	f := parallelFleet(t)
	f.kind = "Abandoned"
	f.awaitKind()
	f.add(down, "a")
	p := f.policy(reportOnly)
	f.grant(p)
	f.await("a*")

	f.Kubectl("delete", "clusterrole", "holdfast-patch-abandoneds."+group)
	f.awaitReason(p, "Forbidden")
	require.NoError(t, f.API.Delete(t.Context(), p))
	f.Eventually("the policy to go", func() bool { return !f.Get(p.Name, &policy{}) })
	f.AwaitEvent(p.Name, "MarksLeft", "Abandoned")
}

func TestAPathThatMatchesNothingIsATypo(t *testing.T) {
	f := parallelFleet(t)
	f.add(stamp(lastSynced), "a")
	p := f.policy(noBreaker, byField(".status.lastSinced"), func(s *spec) { s.FirstHeartbeatTimeout = "1s" })
	assert.Contains(t, f.awaitReason(p, "NoHeartbeats"), ".status.lastSinced")
	f.stays("a")
	f.Patch(p, `{"spec": {"heartbeat": {"field": ".status"}}}`)
	f.awaitReason(p, "Unreadable")
	f.Patch(p, `{"spec": {"heartbeat": {"field": ".status.lastSynced"}}}`)
	f.await("")
}

func TestABadSpecNamesItsCause(t *testing.T) {
	f := parallelFleet(t)
	policies := map[string]*policy{}
	for cause, edit := range map[string]func(*spec){
		"spec.heartbeat: path": byField(".status[oops"),
		"spec.staleAfter":      timing("5ms", "1s"),
		"spec.target.selector": func(s *spec) {
			s.Target.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Near"}}
		},
		"is not of the form":     func(s *spec) { s.Target.APIVersion = "a/b/c" },
		"spec.target.namespaces": func(s *spec) { s.Target.APIVersion, s.Target.Kind = "v1", "PersistentVolume" },
	} {
		policies[cause] = f.policy(edit)
	}
	for cause, p := range policies {
		assert.Contains(t, f.awaitReason(p, "InvalidSpec"), cause)
	}
	assert.Contains(t, f.awaitReason(f.policy(func(s *spec) { s.Target.Kind = "probes" }), "UnknownKind"), "did you mean Probe?")
}

func TestTheAPIServerValidatesAndDefaults(t *testing.T) {
	f := parallelFleet(t)
	for _, c := range []struct {
		message string
		edit    func(*spec)
	}{
		{"exactly one of", func(s *spec) { s.Heartbeat.Field = ".status.x" }},
		{"exactly one of", func(s *spec) { s.Heartbeat = v1alpha1.HeartbeatSource{} }},
		{"duration with units", timing("90", "1s")},
		{"duration with units", timing("1s", "-1s")},
		{"from 0% to 100%", func(s *spec) { s.MaxStale = new(intstr.FromString("101%")) }},
		{"from 0% to 100%", func(s *spec) { s.MaxStale = count(-1) }},
		{"spec.maxConcurrent", func(s *spec) { s.MaxConcurrent = -1 }},
		{"spec.action", func(s *spec) { s.Action = "delete" }},
	} {
		assert.ErrorContains(t, f.API.Create(t.Context(), f.draft(c.edit), client.DryRunAll), c.message)
	}
	p := f.draft(func(s *spec) { s.Timing, s.Action = v1alpha1.Timing{}, "" })
	require.NoError(t, f.API.Create(t.Context(), p, client.DryRunAll))
	assert.Equal(t, v1alpha1.Timing{StaleAfter: "3m", FirstHeartbeatTimeout: "10m", DeletionGracePeriod: "2m"}, p.Spec.Timing)
	assert.Equal(t, "40%", p.Spec.MaxStale.String())
	assert.EqualValues(t, 5, p.Spec.MaxConcurrent)
}
