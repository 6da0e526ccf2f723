package pdb

import (
	"reflect"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/watchers"
)

// A tenant's tracker decides what we write about its pod, and each hold costs five writes and more.
const (
	// An answer that changes within steadyPolls is a flip. From flapsAt flips in a row the pod stays held
	// until one answer lasts: for two polls at first, and for twice as many with every second flip.
	flapsAt     = 6
	steadyPolls = 10
	// longestPoll keeps a long poll interval, which causes few writes anyway, from stretching those waits.
	longestPoll = 2 * time.Second

	// The list of sessions alone is rewritten detailBurst times at once, and then once every detailEvery.
	detailBurst = 10
	detailEvery = 30 * time.Second
)

// damper limits the writes that one pod's tracker can cause. It never delays the start of a hold.
type damper struct {
	pods sync.Map // *history by NamespacedName; a pod is reconciled by one worker at a time
}

type history struct {
	uid     types.UID
	visits  string
	last    watchers.State
	since   time.Time
	flips   int
	details *rate.Limiter
}

// of returns the pod's history. An exec starts it afresh: it explains a change, and is a write itself.
func (d *damper) of(f hold.Facts) *history {
	key, visits := client.ObjectKeyFromObject(f.Pod), f.Pod.Annotations[hold.AnnotationVisits]
	if stored, found := d.pods.Load(key); found {
		if h := stored.(*history); h.uid == f.Pod.UID && h.visits == visits {
			return h
		}
	}
	h := &history{uid: f.Pod.UID, visits: visits, last: f.Seen.Last, since: f.Now, details: rate.NewLimiter(rate.Every(detailEvery), detailBurst)}
	if f.Seen.Last == watchers.Present || len(f.Seen.Value) > 0 {
		d.pods.Store(key, h) // Most pods never have a session, and so need no memory here.
	}
	return h
}

func (d *damper) forget(key types.NamespacedName) { d.pods.Delete(key) }

// observe takes in the latest answer, and returns until when the pod counts as flapping.
func (h *history) observe(f hold.Facts, interval time.Duration) time.Time {
	poll := min(interval, longestPoll)
	if f.Seen.Last != h.last {
		if h.flips++; h.last == watchers.Unknown || f.Now.Sub(h.since) > steadyPolls*poll {
			h.flips = 0
		}
		h.last, h.since = f.Seen.Last, f.Now
	}
	if h.flips < flapsAt {
		return time.Time{}
	}
	polls := min(steadyPolls, 2<<min((h.flips-flapsAt)/2, 3))
	return h.since.Add(time.Duration(polls) * poll)
}

// limitDetails returns v with the sessions that the pod already shows, if nothing else has changed and
// they have been rewritten too often. It also returns when they may be rewritten again, or zero.
func (h *history) limitDetails(f hold.Facts, v hold.Verdict) (hold.Verdict, time.Time) {
	var shown hold.Report
	if report := hold.ReadReport(f.Pod); report != nil {
		shown = *report
	}
	recorded := podstatus.Condition(f.Pod, hold.ConditionHeld)
	sameReason := recorded != nil && recorded.Reason == v.Reason
	sameState := sameReason || (!v.Held && !podstatus.IsTrue(f.Pod, hold.ConditionHeld))
	sameDetails := reflect.DeepEqual(shown.Sessions, v.Sessions) && reflect.DeepEqual(shown.IdleTerminals, v.IdleTerminals)
	if !sameState || sameDetails || h.details.AllowN(f.Now, 1) {
		return v, time.Time{}
	}
	v.Sessions, v.IdleTerminals = shown.Sessions, shown.IdleTerminals
	if sameReason {
		v.Message = recorded.Message
	}
	return v, f.Now.Add(detailEvery)
}
