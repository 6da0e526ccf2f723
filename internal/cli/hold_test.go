package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

func TestUntilTakesWhatPeopleType(t *testing.T) {
	now := noon.In(time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2030-01-31T18:00:00Z":         "2030-01-31T18:00:00Z",
		"2030-01-31t18:00:00.25z":      "2030-01-31T18:00:00Z",
		"2030-01-31 18:00:00 -0500":    "2030-01-31T23:00:00Z",
		"2030-01-31T18:00+05:30":       "2030-01-31T12:30:00Z",
		" 2030-01-31  18:00 ":          "2030-01-31T17:00:00Z",
		"2030-01-31":                   "2030-01-31T23:00:00Z",
		"18:00":                        "2030-01-01T17:00:00Z",
		"18:00 utc":                    "2030-01-01T18:00:00Z",
		"9:00":                         "2030-01-02T08:00:00Z",
		"6:30 pm":                      "2030-01-01T17:30:00Z",
		"today 9:00":                   "2030-01-01T08:00:00Z",
		"Tomorrow 9am":                 "2030-01-02T08:00:00Z",
		"3h":                           "give it to --for",
		"":                             "is not a time",
		"18":                           "is not a time",
		"25:00":                        "is not a time",
		"2030-02-30":                   "is not a time",
		"18:00 CET":                    "is not a time",
		"2030-01-31T18:00:00+99:00":    "is not a time",
		"2030-01-31T18:00:00Z; reboot": "is not a time",
	} {
		until, err := parseMoment(text, now)
		got := hold.Timestamp(until)
		if err != nil {
			got = err.Error()
		}
		assert.Contains(t, got, want, text)
	}
}

func TestAHoldBeyondTheMaximumNamesTheSetting(t *testing.T) {
	s := settings.Default()
	require.NoError(t, checkHoldLimit(s, noon.Add(24*time.Hour), noon))
	require.ErrorContains(t, checkHoldLimit(s, noon.Add(25*time.Hour), noon), "may last 1d (holds.maxDrainDeadline)")
	s.Holds.MaxHold = time.Hour
	require.ErrorContains(t, checkHoldLimit(s, noon.Add(2*time.Hour), noon), "may last 1h (holds.maxHold)")
}

func TestOnlyAHoldInForceKeepsItsReason(t *testing.T) {
	for before, want := range map[string]string{"13:00": "backup", "11:00": ""} {
		pod := testPod(annotated(hold.AnnotationHoldUntil, hold.Timestamp(at(before))), annotated(hold.AnnotationHoldReason, "backup"))
		(&holder{now: noon, until: at("14:00"), keepReason: true}).write(&pod.ObjectMeta)
		assert.Equal(t, want, pod.Annotations[hold.AnnotationHoldReason])
	}
}

func TestReleaseEndsOnlyAPodsOwnHoldThatIsInForce(t *testing.T) {
	asks := func(clock string) func(*corev1.Pod) {
		return annotated(hold.AnnotationHoldUntil, hold.Timestamp(at(clock)))
	}
	assert.Equal(t, at("13:00"), ownHold(testPod(asks("13:00")), noon))
	for name, pod := range map[string]*corev1.Pod{
		"passed":     testPod(asks("11:00")),
		"unreadable": testPod(annotated(hold.AnnotationHoldUntil, "soon")),
		"a parent's": testPod(heldByHand(at("13:00"))),
		"cut short":  testPod(asks("13:00"), heldByHand(at("13:00")), func(p *corev1.Pod) { p.Status.Conditions[1].Status = corev1.ConditionFalse }),
	} {
		assert.Zero(t, ownHold(pod, noon), name)
	}
}
