package mirror

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/clock"
)

func TestNoChangeIsLostDuringACopy(t *testing.T) {
	o, ref := object{source: 1}, reference{referencedKind: referencedKind{kind: "Secret"}}
	first, second := [32]byte{1}, [32]byte{2}
	for name, c := range map[string]struct {
		during  func(*ledger, *entry)
		pending bool
	}{
		"nothing":               {func(*ledger, *entry) {}, false},
		"same digest":           {func(l *ledger, _ *entry) { l.put(o, first) }, false},
		"change":                {func(l *ledger, _ *entry) { l.put(o, second) }, true},
		"re-created":            {func(l *ledger, _ *entry) { l.remove(o); l.put(o, second) }, true},
		"read ahead of watch":   {func(_ *ledger, began *entry) { began.digest = second }, true},
		"reference as read":     {func(l *ledger, _ *entry) { l.read(o, ref, "1"); l.referenceChanged(ref, "1") }, false},
		"reference before read": {func(l *ledger, _ *entry) { l.referenceChanged(ref, "2"); l.read(o, ref, "1") }, true},
		"reference deleted":     {func(l *ledger, _ *entry) { l.read(o, ref, "1"); l.referenceChanged(ref, "") }, true},
	} {
		t.Run(name, func(t *testing.T) {
			queued := false
			l := newLedger(clock.RealClock{}, func(object) { queued = true }, func() {})
			l.put(o, first)
			began, _ := l.get(o)
			queued = false
			l.refers(o, []reference{ref})
			c.during(l, &began)
			l.finish(o, began, time.Now(), outcome{})
			after, _ := l.get(o)
			assert.Equal(t, c.pending, after.pending())
			assert.Equal(t, c.pending, queued)
		})
	}
}
