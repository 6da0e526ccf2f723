package mirror

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

func TestNoChangeIsLostDuringACopy(t *testing.T) {
	o, ref := Object{Source: 1}, Reference{ReferencedKind: ReferencedKind{Kind: "Secret"}}
	first, second := Digest{1}, Digest{2}
	for name, c := range map[string]struct {
		during  func(*Index, *Entry)
		pending bool
	}{
		"nothing":                       {func(*Index, *Entry) {}, false},
		"same digest":                   {func(x *Index, _ *Entry) { x.Put(o, first) }, false},
		"change":                        {func(x *Index, _ *Entry) { x.Put(o, second) }, true},
		"re-created":                    {func(x *Index, _ *Entry) { x.Remove(o); x.Put(o, second) }, true},
		"read ahead of watch":           {func(_ *Index, began *Entry) { began.Digest = second }, true},
		"reference as read":             {func(x *Index, _ *Entry) { x.ReferenceRead(o, ref, "1"); x.ReferenceChanged(ref, "1") }, false},
		"reference before read":         {func(x *Index, _ *Entry) { x.ReferenceChanged(ref, "2"); x.ReferenceRead(o, ref, "1") }, true},
		"reference deleted":             {func(x *Index, _ *Entry) { x.ReferenceRead(o, ref, "1"); x.ReferenceChanged(ref, "") }, true},
		"reference deleted during read": {func(x *Index, _ *Entry) { x.ReferenceChanged(ref, ""); x.ReferenceRead(o, ref, "1") }, true},
		"reference known to be missing": {func(x *Index, _ *Entry) { x.ReferenceRead(o, ref, ""); x.ReferenceChanged(ref, "") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			queued := false
			x := NewIndex(clock.RealClock{}, func(Object) { queued = true }, func() {})
			x.Put(o, first)
			began, _ := x.Get(o)
			queued = false
			x.SetReferences(o, []Reference{ref})
			c.during(x, &began)
			x.Finish(o, began, time.Now(), Outcome{})
			after, _ := x.Get(o)
			assert.Equal(t, c.pending, after.Pending())
			assert.Equal(t, c.pending, queued)
		})
	}
}

// copied adds an object whose first copy has had that outcome.
func copied(x *Index, o Object, outcome Outcome) {
	x.Put(o, Digest{1})
	began, _ := x.Get(o)
	x.Finish(o, began, x.clock.Now(), outcome)
}

func TestACopyWaitsForTheDebounceButNotPastTheMaximumDelay(t *testing.T) {
	now := clocktesting.NewFakeClock(time.Unix(1000, 0))
	x, o := NewIndex(now, func(Object) {}, func() {}), Object{}
	delay := func() time.Duration {
		e, _ := x.Get(o)
		return e.Delay(now.Now(), 3*time.Second, 5*time.Second)
	}
	x.Put(o, Digest{1})
	assert.Zero(t, delay(), "the first copy")
	copied(x, o, Outcome{})
	for i, want := range []time.Duration{3 * time.Second, 3 * time.Second, time.Second, 0} {
		x.Put(o, Digest{2, byte(i)})
		assert.Equal(t, want, delay(), "change %d", i)
		now.Step(2 * time.Second)
	}
}

func TestDamageToASharedSecretHasAllOfItsUsersCompared(t *testing.T) {
	x := NewIndex(clock.RealClock{}, func(Object) {}, func() {})
	all := []snapshot.Versions{{"a": "1", "shared": "2"}, {"b": "1", "shared": "3"}, {"c": "1"}}
	for i, versions := range all {
		copied(x, Object{Source: i}, Outcome{Checksum: "stored", Versions: versions})
	}
	// The watcher ignores a name whose version differs between two calls, and maps have no fixed order.
	for range 50 {
		assert.Equal(t, snapshot.Versions{"a": "1", "b": "1", "c": "1", "shared": "3"}, x.Written())
	}
	x.MarkDamaged([]string{"shared"})
	for i, uses := range []bool{true, true, false} {
		e, _ := x.Get(Object{Source: i})
		assert.Equal(t, uses, e.Pending(), i)
		assert.Equal(t, uses, e.Checksum == "", i)
	}
}
