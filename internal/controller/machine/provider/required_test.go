package provider

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func TestWhatKeepsADeletedProvider(t *testing.T) {
	deleted := &v1alpha1.Provider{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}
	for name, c := range map[string]struct {
		needs
		want string
	}{
		"nothing":                              {needs{}, "Unused"},
		"a Machine":                            {needs{users: []string{"ns/m"}, orphans: 1}, "InUse"},
		"an orphan":                            {needs{instances: 1, orphans: 1}, "HasOrphans"},
		"an orphan, however long out of reach": {needs{instances: 1, orphans: 1, unlisted: true, unlistedFor: time.Hour}, "HasOrphans"},
		"another Provider's instances":         {needs{instances: 3}, "Unused"},
		"instances, and one failed listing":    {needs{instances: 3, unlisted: true}, "NotListed"},
		"instances, and a provider that left":  {needs{instances: 3, unlisted: true, unlistedFor: lastListing}, "Unused"},
		"a provider that never answered":       {needs{unlisted: true}, "Unused"},
	} {
		state := required(deleted, c.needs)
		assert.Equal(t, c.want, state.Reason, name)
		assert.Equal(t, c.want != "Unused", state.True, name)
	}
	assert.False(t, required(&v1alpha1.Provider{}, needs{instances: 1, orphans: 1}).True, "orphans matter only to a deletion")
}

func TestAMachineInAClosedNamespaceCountsOnlyWithAnInstance(t *testing.T) {
	var all []v1alpha1.Machine
	for _, name := range []string{"naming", "recorded", "listed"} {
		all = append(all, v1alpha1.Machine{
			ObjectMeta: metav1.ObjectMeta{Namespace: "closed", Name: name, UID: types.UID(name)},
			Spec:       v1alpha1.MachineSpec{ProviderRef: &v1alpha1.ProviderReference{Name: "cloud"}},
		})
	}
	all[1].Status.InstanceID = "i-1"
	provider := &v1alpha1.Provider{ObjectMeta: metav1.ObjectMeta{Name: "cloud"}}
	assert.Equal(t, []string{"closed/listed", "closed/recorded"}, usersIn(all, provider, map[types.UID]bool{"listed": true}))
}
