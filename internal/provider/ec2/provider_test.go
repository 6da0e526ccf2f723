package ec2

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	api "github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

// laggingCloud is a cloud that ignores client tokens, takes a second to launch, and shows only what a test sets.
type laggingCloud struct {
	mu         sync.Mutex
	runs       int
	runErr     error
	shown      []api.Instance
	terminated []string
}

func (l *laggingCloud) Run(ctx context.Context, _ Launch) (api.Instance, error) {
	time.Sleep(time.Second)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := errors.Join(l.runErr, ctx.Err()); err != nil {
		return api.Instance{}, err
	}
	l.runs++
	return api.Instance{ID: fmt.Sprint("i-", l.runs), State: api.StatePending}, nil
}

// Describe begins with an empty page, as EC2 may.
func (l *laggingCloud) Describe(_ context.Context, _, _, pageToken string) (api.Page, error) {
	if pageToken == "" {
		return api.Page{NextPageToken: "more"}, nil
	}
	return api.Page{Instances: append([]api.Instance(nil), l.shown...)}, nil
}

func (l *laggingCloud) Terminate(_ context.Context, id string) (api.State, error) {
	l.terminated = append(l.terminated, id)
	return api.StateTerminating, nil
}

var request = api.CreateRequest{Machine: api.Machine{UID: "u"}}

func in(id string, state api.State) api.Instance {
	return api.Instance{ID: id, Machine: request.Machine, State: state}
}

func bubble(t *testing.T, test func(t *testing.T, cloud *laggingCloud, p *Provider)) {
	synctest.Test(t, func(t *testing.T) {
		cloud := &laggingCloud{}
		test(t, cloud, New(cloud, Policy{}, 0, slog.New(slog.DiscardHandler)))
	})
}

func expect(t *testing.T, p *Provider, want api.Instance) {
	t.Helper()
	got, err := p.Get(t.Context(), "c", "u")
	require.NoError(t, err)
	assert.Equal(t, want, got)
	all, err := api.ListAll(t.Context(), p, "c")
	require.NoError(t, err)
	assert.Equal(t, []api.Instance{want}, all)
}

func code(t *testing.T, p *Provider) api.Code {
	_, err := p.Delete(t.Context(), "c", "u")
	return api.CodeOf(err)
}

func TestLaggingReadsNeverUndoWhatWasDone(t *testing.T) {
	bubble(t, func(t *testing.T, cloud *laggingCloud, p *Provider) {
		var group sync.WaitGroup
		for i := range 8 {
			group.Go(func() {
				time.Sleep(time.Duration(i) * 300 * time.Millisecond)
				got, err := p.Create(t.Context(), "c", request)
				assert.NoError(t, err)
				assert.Equal(t, "i-1", got.ID)
			})
		}
		group.Wait()
		expect(t, p, in("i-1", api.StatePending))
		cloud.shown = []api.Instance{in("i-1", api.StateRunning)}
		expect(t, p, in("i-1", api.StateRunning))
		cloud.shown = nil
		expect(t, p, in("i-1", api.StateRunning))

		assert.Empty(t, code(t, p))
		cloud.shown = []api.Instance{in("i-1", api.StateRunning)}
		expect(t, p, in("i-1", api.StateTerminating))
		cloud.shown = nil
		time.Sleep(consistencyWindow)
		assert.Equal(t, api.CodeNotFound, code(t, p))
		assert.Empty(t, p.recent.changes)
	})
}

func TestALaunchOutlastsItsCaller(t *testing.T) {
	bubble(t, func(t *testing.T, _ *laggingCloud, p *Provider) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := p.Create(ctx, "c", request)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, api.CodeInternal, code(t, p), "in flight")
		time.Sleep(time.Second)
		expect(t, p, in("i-1", api.StatePending))
	})
}

func TestDoubtIsNotAbsence(t *testing.T) {
	bubble(t, func(t *testing.T, cloud *laggingCloud, p *Provider) {
		refusal := api.Errorf(api.CodeNoCapacity, "none")
		for _, step := range []struct {
			err  error
			want api.Code
		}{{refusal, api.CodeNotFound}, {ErrInDoubt, api.CodeInternal}, {refusal, api.CodeInternal}} {
			cloud.runErr = step.err
			_, err := p.Create(t.Context(), "c", request)
			require.ErrorIs(t, err, step.err)
			assert.Equal(t, step.want, code(t, p))
		}
		time.Sleep(consistencyWindow)
		assert.Equal(t, api.CodeNotFound, code(t, p))
	})
}

func TestAMachineIsGoneOnlyWhenAllItsInstancesAre(t *testing.T) {
	bubble(t, func(t *testing.T, cloud *laggingCloud, p *Provider) {
		cloud.shown = []api.Instance{in("i-1", api.StateTerminated), in("i-2", api.StateStopped), in("i-3", api.StateRunning)}
		got, err := p.Delete(t.Context(), "c", "u")
		require.NoError(t, err)
		assert.Equal(t, in("i-2", api.StateTerminating), got)
		assert.Equal(t, []string{"i-2", "i-3"}, cloud.terminated)
	})
}

func TestCallsWaitAfterAStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		assert.Equal(t, api.CodeNotFound, code(t, New(&laggingCloud{}, Policy{}, time.Minute, nil)))
		assert.Equal(t, time.Minute, time.Since(start))
	})
}
