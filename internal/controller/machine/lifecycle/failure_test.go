package lifecycle

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

func TestAMachineCanBeDeletedRightAfterItsProviderIsCorrected(t *testing.T) {
	r := newRig(t)
	r.setURL(r.wrongURL())
	m := r.add("m")
	for range 10 {
		r.time.Step(r.expect("m", "ProviderInternal"))
	}
	require.Greater(t, r.expect("m", "ProviderInternal"), 5*time.Second)

	r.setURL(r.cloud.URL)
	r.expect("m", "WaitingForAgent")
	require.NoError(t, r.api.Delete(t.Context(), m))
	r.expect("m", "gone")
	assert.Zero(t, r.cloud.Live())
}

func TestAFailureIsNotRepeatedOnceTheProviderIsCorrected(t *testing.T) {
	r := newRig(t)
	m := r.add("m")
	r.expect("m", "WaitingForAgent")
	require.NoError(t, r.api.Get(t.Context(), client.ObjectKeyFromObject(m), m))
	m.Status.Conditions = append(m.Status.Conditions, managed("Held").Status.Conditions...)
	require.NoError(t, r.api.Status().Update(t.Context(), m))
	require.NoError(t, r.api.Delete(t.Context(), m))
	r.setURL(r.wrongURL())
	r.expect("m", "Held")

	r.setURL(r.cloud.URL)
	r.expect("m", "Held")
	r.expect("m", "Held")
	assert.Equal(t, 2, r.cloud.Calls(fakeprovider.Get))
}

func TestAReplacedProviderInheritsNoBackoff(t *testing.T) {
	r := newRig(t)
	r.fail(fakeprovider.Create, &providerapi.Error{Code: providerapi.CodeThrottled, RetryAfter: time.Minute})
	r.add("m")
	r.expect("m", "ProviderThrottled")
	r.cloud.SetHook(nil)
	r.editProvider(func(p *v1alpha1.Provider) { p.UID = "second" })
	r.expect("m", "WaitingForAgent")
}

func TestProviderFaultsAreReportedAndRetried(t *testing.T) {
	for reason, fault := range map[string]error{
		"ProviderForbidden": providerapi.Errorf(providerapi.CodeForbidden, "no quota"),
		"ProviderThrottled": providerapi.Errorf(providerapi.CodeThrottled, "slow down"),
		"ProviderInternal":  providerapi.Errorf(providerapi.CodeInternal, "on fire"),
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRig(t)
			m := r.add("m")
			r.fail(fakeprovider.Create, fault)
			r.time.Step(r.expect("m", reason))
			r.fail(fakeprovider.Delete, fault)
			r.expect("m", "WaitingForAgent")
			require.NoError(t, r.api.Delete(t.Context(), m))
			r.time.Step(r.expect("m", reason))
			r.cloud.SetHook(nil)
			require.Equal(t, 1, r.cloud.Live())
			r.expect("m", "gone")
			assert.Zero(t, r.cloud.Live())
			assert.Equal(t, 1, r.cloud.TotalLaunches())
		})
	}
}

func TestACallThatHangsTimesOut(t *testing.T) {
	r := newRig(t, func(s *settings.Machines) { s.ProviderTimeout = 50 * time.Millisecond })
	r.fail(fakeprovider.Create, nil)
	m := r.add("m")
	retry := r.expect("m", "ProviderUnreachable")
	require.Positive(t, retry)

	r.time.Step(retry)
	r.fail(fakeprovider.Get, nil)
	require.NoError(t, r.api.Delete(t.Context(), m))
	assert.Less(t, r.expect("m", "ProviderUnreachable"), 5*time.Second, "the Machine stays, and is tried again")
}

func TestRetryAfterCountsFromTheAnswer(t *testing.T) {
	const wait = time.Minute
	r := newRig(t)
	m := r.add("m")
	throttled := func(op fakeprovider.Op, then string) {
		r.cloud.SetHook(func(_ context.Context, call fakeprovider.Call) error {
			if call.Op != op {
				return nil
			}
			r.time.Step(10 * time.Second)
			return &providerapi.Error{Code: providerapi.CodeThrottled, RetryAfter: wait}
		})
		r.expect("m", "ProviderThrottled")
		r.cloud.SetHook(nil)
		r.time.Step(wait - time.Second)
		r.time.Step(r.expect("m", "ProviderThrottled"))
		require.Equal(t, 1, r.cloud.Calls(op))
		r.expect("m", then)
	}
	throttled(fakeprovider.Create, "WaitingForAgent")
	require.NoError(t, r.api.Delete(t.Context(), m))
	throttled(fakeprovider.Delete, "gone")
}

func TestAFailingDeleteBacksOffThoughGetWorks(t *testing.T) {
	r := newRig(t)
	m := r.add("m")
	r.expect("m", "WaitingForAgent")
	r.fail(fakeprovider.Delete, providerapi.Errorf(providerapi.CodeInternal, "on fire"))
	require.NoError(t, r.api.Delete(t.Context(), m))
	for range 10 {
		r.time.Step(r.expect("m", "ProviderInternal"))
	}
	assert.Greater(t, r.expect("m", "ProviderInternal"), 5*time.Second)
}
