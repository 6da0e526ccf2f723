package watchers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-operator/holdfast/bus"
)

var errDown = errors.New("down")

// thing is a target written "name" or "name/uid". A name may begin with "namespace:".
type thing string

func (t thing) key() string {
	name, _, _ := strings.Cut(string(t), "/")
	return name
}

func (t thing) GetUID() types.UID {
	_, uid, _ := strings.Cut(string(t), "/")
	return types.UID(uid)
}

func (t thing) GetNamespace() string {
	if namespace, _, found := strings.Cut(string(t), ":"); found {
		return namespace
	}
	return ""
}

func things(prefix string, n int) []thing {
	all := make([]thing, n)
	for i := range all {
		all[i] = thing(fmt.Sprint(prefix, i))
	}
	return all
}

type behaviour func(context.Context) (State, int, error)

func answers(state State, value int) behaviour {
	return func(context.Context) (State, int, error) { return state, value, nil }
}

func answersAfter(d time.Duration, state State) behaviour {
	return func(ctx context.Context) (State, int, error) {
		select {
		case <-time.After(d):
			return state, 0, nil
		case <-ctx.Done():
			return Unknown, 0, ctx.Err()
		}
	}
}

func fails(err error) behaviour {
	return func(context.Context) (State, int, error) { return Absent, 0, err }
}

func refuses(context.Context) (State, int, error) { return Present, -1, errDown }

// rig is a poller over a scripted world. Targets are Present unless told otherwise.
type rig struct {
	*Poller[string, thing, int]
	t      *testing.T
	events <-chan event.TypedGenericEvent[thing]
	stop   func()

	verbosity int

	world      sync.Mutex
	listing    func(context.Context) ([]thing, error)
	behaviours map[thing]behaviour
	begun      map[thing][]time.Time
	logged     []string
	calls      [][]thing // of ProbeGroup
}

// withRig runs test in a synctest bubble and checks that no goroutine is left.
func withRig(t *testing.T, tuning Tuning, test func(*testing.T, *rig)) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, behaviours: map[thing]behaviour{}, begun: map[thing][]time.Time{}}
		r.lists()
		topic := bus.NewTopic(t.Name(), thing.key)
		r.events = topic.Subscribe("test").Events(t.Context())
		var err error
		r.Poller, err = NewPoller(Config[string, thing, int]{
			Name: t.Name(), Topic: topic, Tuning: tuning, List: r.listThings, Probe: r.probeThing,
			Equal: func(a, b int) bool { return a == b },
		})
		require.NoError(t, err)
		test(t, r)
	})
}

func (r *rig) listThings(ctx context.Context) ([]thing, error) {
	r.world.Lock()
	list := r.listing
	r.world.Unlock()
	return list(ctx)
}

func (r *rig) probeThing(ctx context.Context, target thing) (State, int, error) {
	r.world.Lock()
	r.begun[target] = append(r.begun[target], time.Now())
	behave := r.behaviours[target]
	r.world.Unlock()
	if behave == nil {
		return Present, 0, nil
	}
	return behave(ctx)
}

// inGroups has the targets probed by namespace, or all at once if they have none. The call behaves as the target
// "group" is told to, and leaves out the targets that answer Unknown.
func (r *rig) inGroups() {
	r.config.Probe, r.config.Group = nil, thing.GetNamespace
	r.config.ProbeGroup = func(ctx context.Context, targets []thing) (map[string]Observation[int], error) {
		r.world.Lock()
		r.calls = append(r.calls, targets)
		r.world.Unlock()
		answers := map[string]Observation[int]{}
		for _, target := range targets {
			if state, value, err := r.probeThing(ctx, target); state != Unknown {
				answers[target.key()] = Observation[int]{State: state, Value: value, Err: err}
			}
		}
		_, _, err := r.probeThing(ctx, "group")
		return answers, err
	}
}

// called returns the calls of ProbeGroup since it was last asked.
func (r *rig) called() (calls [][]thing) {
	synctest.Wait()
	r.world.Lock()
	defer r.world.Unlock()
	calls, r.calls = r.calls, nil
	return calls
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(log.IntoContext(r.t.Context(), funcr.New(func(_, line string) {
		r.world.Lock()
		defer r.world.Unlock()
		r.logged = append(r.logged, line)
	}, funcr.Options{Verbosity: r.verbosity})))
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(r.t, r.Start(ctx)) })
	r.stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(r.stop)
	synctest.Wait()
}

func (r *rig) lists(targets ...thing) {
	r.listsWith(func(context.Context) ([]thing, error) { return targets, nil })
}

func (r *rig) listsWith(list func(context.Context) ([]thing, error)) {
	r.world.Lock()
	defer r.world.Unlock()
	r.listing = list
}

func (r *rig) set(b behaviour, targets ...thing) {
	r.world.Lock()
	defer r.world.Unlock()
	for _, target := range targets {
		r.behaviours[target] = b
	}
}

// pass lets d of the bubble's time go by.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// probed returns when each probe of the targets began.
func (r *rig) probed(targets ...thing) (times []time.Time) {
	synctest.Wait()
	r.world.Lock()
	defer r.world.Unlock()
	for _, target := range targets {
		times = append(times, r.begun[target]...)
	}
	return times
}

func (r *rig) lastProbed(target thing) time.Time {
	times := r.probed(target)
	return times[len(times)-1]
}

func (r *rig) gaps(target thing) (gaps []time.Duration) {
	times := r.probed(target)
	for i := 1; i < len(times); i++ {
		gaps = append(gaps, times[i].Sub(times[i-1]))
	}
	return gaps
}

func (r *rig) logs() []string {
	r.world.Lock()
	defer r.world.Unlock()
	return r.logged
}

// published returns the events since its last call.
func (r *rig) published() (got []thing) {
	for {
		synctest.Wait()
		select {
		case e := <-r.events:
			got = append(got, e.Object)
		default:
			return got
		}
	}
}

// scrape returns the poller's metrics by short name, and its targets by state.
func (r *rig) scrape() map[string]float64 {
	families, err := metrics.Registry.Gather()
	require.NoError(r.t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name, ours := strings.TrimPrefix(family.GetName(), "holdfast_watcher_"), false
			for _, l := range m.GetLabel() {
				if l.GetName() == "state" {
					name = l.GetValue()
				}
				ours = ours || l.GetName() == "watcher" && l.GetValue() == r.config.Name
			}
			if ours {
				values[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return values
}
