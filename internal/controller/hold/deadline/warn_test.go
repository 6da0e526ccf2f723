package deadline

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

func TestEachWarningIsDueOnce(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		deadline func(elapsed time.Duration) time.Duration
		want     []string
	}{
		"an hour":  {func(time.Duration) time.Duration { return time.Hour }, []string{"0s FirstWarning", "55m0s FinalWarning"}},
		"a minute": {func(time.Duration) time.Duration { return time.Minute }, []string{"0s FirstWarning", "45s FinalWarning"}},
		"extended after the final warning": {func(elapsed time.Duration) time.Duration {
			if elapsed < 58*time.Minute {
				return time.Hour
			}
			return 2 * time.Hour
		}, []string{"0s FirstWarning", "55m0s FinalWarning", "58m0s FirstWarning", "1h55m0s FinalWarning"}},
	} {
		var given *corev1.PodCondition
		var got []string
		for elapsed := time.Duration(0); elapsed < 3*time.Hour; elapsed += time.Second {
			drain := hold.Drain{Since: start, Deadline: start.Add(c.deadline(elapsed))}
			if due, _ := dueWarning(drain, given, start.Add(elapsed)); due != nil {
				given = due
				got = append(got, elapsed.String()+" "+due.Reason)
			}
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestATerminalThatCouldNotBeWrittenIsTriedAgain(t *testing.T) {
	for name, recovers := range map[string]bool{"its shell had not started": true, "it is another user's": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.evict()
			require.Len(t, f.after(0), 1)
			f.Clock.Step(time.Minute)
			f.login()
			f.denied = []trackerapi.WarnFailure{{Terminal: "pts/1", Error: "permission denied"}}
			require.Len(t, f.after(0), 1)
			assert.Empty(t, f.after(warnRetry/2))

			if recovers {
				f.denied = nil
			}
			require.Len(t, f.after(warnRetry), 1)
			assert.Equal(t, []string{"pts/1"}, f.told[0].Terminals)
			assert.Equal(t, recovers, len(f.after(warnRetry)) == 0)
			assert.Empty(t, f.after(warnRetry))
		})
	}
}
