package reaper

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/kinds"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *kinds.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c, err := kinds.NewClient(&rest.Config{Host: server.URL, QPS: -1}, server.Client())
	require.NoError(t, err)
	return c
}

func TestAPolicyThatCannotWorkAlwaysGivesTheSameCause(t *testing.T) {
	type spec = v1alpha1.HeartbeatPolicySpec
	down := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	for cause, edit := range map[string]func(*spec){
		"discover example.com/v1": func(*spec) {},
		"spec.maxStale":           func(s *spec) { s.MaxStale = new(intstr.FromString("400%")) },
		"a count such as 3":       func(s *spec) { s.MaxStale = new(intstr.FromInt32(-1)) },
		"spec.maxConcurrent":      func(s *spec) { s.MaxConcurrent = 0 },
		"spec.action":             func(s *spec) { s.Action = "delete" },
		`"a a"`:                   func(s *spec) { s.Target.Selector.MatchLabels = map[string]string{"a a": "", "b b": "", "c c": ""} },
	} {
		policy := &v1alpha1.HeartbeatPolicy{Spec: spec{
			Target:    v1alpha1.Target{KindReference: v1alpha1.KindReference{APIVersion: "example.com/v1", Kind: "Tunnel"}},
			Heartbeat: v1alpha1.HeartbeatSource{Field: ".status.at"},
			Timing:    v1alpha1.Timing{StaleAfter: "1m", FirstHeartbeatTimeout: "1m", DeletionGracePeriod: "1m"},
			MaxStale:  new(intstr.FromInt32(1)), MaxConcurrent: 1, Action: v1alpha1.ActionReport,
		}}
		edit(&policy.Spec)
		for range 50 {
			_, err := newPlan(t.Context(), down, policy)
			require.ErrorContains(t, err, cause)
			require.NotNil(t, requeue.AsProblem(err), cause)
		}
	}
}
