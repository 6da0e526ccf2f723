package agent

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
)

func TestHeartbeatsFollowStaleAfter(t *testing.T) {
	for staleAfter, interval := range map[string]time.Duration{
		"3m": 10 * time.Second, "1d12h": 10 * time.Second, "3s": 500 * time.Millisecond, "1ms": 100 * time.Millisecond,
	} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.start(DefaultConfig())
			r.with(func() { r.machine.Spec.Health.StaleAfter = staleAfter })
			r.after(3*time.Second, func() { r.beats, r.stamps = nil, map[string]bool{} })
			r.after(30*interval, func() {
				require.GreaterOrEqual(t, len(r.beats), 29, staleAfter)
				longest, shortest := slices.Max(gaps(r.beats)), slices.Min(gaps(r.beats))
				assert.LessOrEqual(t, longest, interval+minGap, staleAfter)
				assert.GreaterOrEqual(t, shortest, interval*8/10, staleAfter)
				assert.NotEqual(t, longest, shortest, "jitter")
				assert.Len(t, r.stamps, len(r.beats), "each heartbeat differs")
			})
		})
	}
}

func TestTheAgentOutlastsAnyOutageAndIsBackWithinAnInterval(t *testing.T) {
	for _, code := range []int{0, 200, 302, 401, 403, 404, 409, 429, 500} {
		t.Run(strconv.Itoa(code), func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				r.machine.Spec.Health.StaleAfter = "30s"
				r.start(DefaultConfig())
				r.with(func() { r.code, r.body, r.hang, r.calls = code, "{}", code == 0, nil })
				r.after(20*time.Minute, func() {
					assert.LessOrEqual(t, slices.Max(gaps(r.calls)), 10*time.Second)
					assert.Less(t, len(r.calls), 1200, "under one call a second")
					r.code, r.hang, r.beats = 0, false, nil
				})
				r.after(10*time.Second, func() { assert.NotEmpty(t, r.beats) })
				assert.Empty(t, r.ended)
			})
		})
	}
}

func TestTheAgentEndsWhenItsMachineIsGone(t *testing.T) {
	for name, remove := range map[string]func(*rig){
		"deleted":  func(r *rig) { r.code, r.body = 404, `{"details":{"kind":"machines","name":"m"}}` },
		"replaced": func(r *rig) { r.machine.Metadata.UID = "other" },
	} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.start(DefaultConfig())
			r.with(func() { remove(r) })
			r.advance(2 * time.Second)
			require.Len(t, r.ended, 1, name)
			assert.ErrorIs(t, <-r.ended, ErrGone)
		})
	}
}

func TestAHeartbeatSurvivesOtherWritersButNeverLandsOnAReplacement(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		config := DefaultConfig()
		config.PollInterval = time.Hour
		r.start(config)
		r.with(func() { r.machine.Metadata.ResourceVersion, r.beats = "edited", nil })
		r.after(maxInterval, func() {
			assert.Len(t, r.beats, 1)
			r.machine.Metadata.UID, r.machine.Metadata.ResourceVersion, r.beats = "other", "new", nil
		})
		r.after(maxInterval, func() { assert.Empty(t, r.beats) })
		assert.Len(t, r.ended, 1)
	})
}

func TestADrainedAgentEndsWhenItsAccountIsRevoked(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(DefaultConfig())
		r.terminate(time.Hour)
		r.after(3*time.Second, func() { r.code = 401 })
		r.advance(revokedAfter - time.Second)
		require.Empty(t, r.ended)
		r.advance(20 * time.Second)
		require.Len(t, r.ended, 1)
		assert.ErrorIs(t, <-r.ended, ErrGone)
	})
}

func TestOnlyAnAgentThatHasNotDrainedAsksForANewCredential(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		a, err := New(r.path, t.TempDir(), DefaultConfig(), quiet)
		require.NoError(t, err)
		refusal := func() error { return (&reporter{Agent: a}).checkRevoked(&apiError{code: 401}) }
		require.ErrorContains(t, refusal(), "put a new credential")

		a.conditions.set(agentapi.ConditionAgentDrained, statusTrue, reasonDrained, "")
		require.ErrorContains(t, refusal(), "refused after the drain")
		assert.NotContains(t, refusal().Error(), "credential")
	})
}

func TestTokensAreRenewedAtStartAndEarlyWhateverTheClockSays(t *testing.T) {
	for _, skew := range []time.Duration{0, 48 * time.Hour, -48 * time.Hour} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.skew = skew
			r.start(DefaultConfig())
			r.after(15*time.Minute, func() { assert.Equal(t, "Bearer token-1", r.bearer) })
			r.after(6*time.Minute, func() { assert.Equal(t, "Bearer token-2", r.bearer) })
			want := testCredential()
			want.Token = "token-2"
			stored, err := readCredential(r.path)
			require.NoError(t, err)
			assert.Equal(t, want, stored)
		})
	}
}

func TestATokenThatCannotBeSavedIsStillUsed(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(DefaultConfig())
		require.NoError(t, os.RemoveAll(filepath.Dir(r.path)))
		r.after(21*time.Minute, func() { assert.Equal(t, "Bearer token-2", r.bearer) })
	})
}

func TestARefusedAgentTakesANewTokenForItsOwnMachineFromTheFile(t *testing.T) {
	for uid, want := range map[string]string{"uid": "Bearer fresh", "other": "Bearer token-1"} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.start(DefaultConfig())
			r.with(func() { r.code = 401 })
			c := testCredential()
			c.Token, c.MachineUID = "fresh", uid
			writeCredential(t, r.path, c)
			r.after(time.Minute, func() { assert.Equal(t, want, r.bearer) })
		})
	}
}

func TestBadCredentialsAreRefusedWithTheirCause(t *testing.T) {
	for want, spoil := range map[string]func(*agentapi.Credential){
		"machineUID is missing":          func(c *agentapi.Credential) { c.MachineUID = "" },
		"server must be an https:// URL": func(c *agentapi.Credential) { c.Server = "http://example.com" },
		"ca holds no PEM":                func(c *agentapi.Credential) { c.CA = "LS0t" },
		"token holds a space":            func(c *agentapi.Credential) { c.Token += "\n" },
	} {
		path, c := filepath.Join(t.TempDir(), "c.json"), testCredential()
		spoil(&c)
		writeCredential(t, path, c)
		_, err := openCredential(path)
		assert.ErrorContains(t, err, path+": "+want)
	}
}

func TestARestartKeepsWhatItCannotYetTell(t *testing.T) {
	const earlier = "1999-01-01T00:00:00Z"
	inBubble(t, func(t *testing.T, r *rig) {
		r.scanErr = os.ErrPermission
		r.machine.Status.Conditions = []condition{
			{Type: agentapi.ConditionAgentReady, Status: statusTrue, LastTransitionTime: earlier},
			{Type: agentapi.ConditionHeld, Status: statusTrue, Reason: reasonInUse},
			{Type: agentapi.ConditionReady, Status: statusTrue},
			{Type: agentapi.ConditionAgentDrained, Status: statusTrue},
		}
		r.start(DefaultConfig())
		assert.Equal(t, earlier, r.condition(agentapi.ConditionAgentReady).LastTransitionTime)
		assert.Equal(t, statusTrue, r.condition(agentapi.ConditionHeld).Status)
		assert.Empty(t, cmp.Or(r.condition(agentapi.ConditionReady), r.condition(agentapi.ConditionAgentDrained)), "neither is the agent's to apply")
	})
}
