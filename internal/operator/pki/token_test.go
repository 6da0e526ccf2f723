package pki

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"
)

func TestOnlyThisInstallsTokenIsAccepted(t *testing.T) {
	r, other := newRig(t), newRig(t)
	k := r.synced()
	other.synced()
	token := r.token()
	require.Len(t, token, 32)
	assert.True(t, k.AcceptsToken(token))
	assert.True(t, r.synced().AcceptsToken(token), "on another replica")
	for _, wrong := range []string{"", token[:31], token + "0", other.token()} {
		assert.False(t, k.AcceptsToken(wrong), wrong)
	}
	assert.False(t, r.keeper().AcceptsToken(""), "before the first sync")
}

func TestATokenEndsWithItsAuthority(t *testing.T) {
	r := newRig(t)
	k := r.synced()
	first := r.token()
	require.NoError(t, r.api.Delete(t.Context(), r.secret(AuthoritySecret)))
	r.sync(k)
	assert.False(t, k.AcceptsToken(first))

	second := r.token()
	for _, step := range []time.Duration{untilRenewal, overlap, renewBefore} {
		require.True(t, k.AcceptsToken(second))
		r.clock.Step(step)
		r.sync(k)
	}
	assert.False(t, k.AcceptsToken(second))
	assert.True(t, k.AcceptsToken(r.token()))
}

func TestAReplicaWithASlowClockLeavesTheNewToken(t *testing.T) {
	r := newRig(t)
	k := r.synced()
	old := r.token()
	r.clock.Step(untilRenewal)
	r.sync(k)
	require.Equal(t, old, r.token(), "other replicas may not know the successor yet")
	r.clock.Step(overlap)
	r.sync(k)
	next := r.token()
	require.NotEqual(t, old, next)

	r.sync(New(r.counted, Options{Namespace: namespace, InjectCA: true, Clock: clocktesting.NewFakeClock(r.clock.Now().Add(-time.Minute))}))
	assert.Equal(t, next, r.token())
}
