package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

// Both Signals select the same Tunnels, and set the same label and condition. "lasting" sorts first, so its value wins.
const signalManifest = `
apiVersion: holdfast.dev/v1alpha1
kind: Signal
metadata: {name: %[1]s}
spec:
  http: {url: %[2]q}
  select: body.items
  target: {apiVersion: example.com/v1, kind: Tunnel, selector: {matchLabels: {shape: signalled}}}
  effect: {labels: {state: %[1]s, %[1]s: "true"}, condition: {type: Signalled}}
  maxAffected: 100%%
`

const signalledTunnel = `
apiVersion: example.com/v1
kind: Tunnel
metadata: {name: %s, labels: {shape: signalled, state: own}}
status: {conditions: [{type: Signalled, status: "False", reason: Own, message: ""}]}
---`

var changingTunnels = []string{"changing-1", "changing-2", "changing-3", "changing-4"}

// signals changes what an outside API lists, while one Signal lasts and another comes and goes.
type signals struct {
	*world
	url      string
	selected atomic.Pointer[[]string]
	// begun is set once the Tunnel "always" has had the effect.
	begun atomic.Bool
}

func (s *signals) start(ctx context.Context) error {
	s.selected.Store(&[]string{"always"})
	source := newLink("Signals' source", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string][]string{"items": *s.selected.Load()}) // The operator may have gone.
	}))
	source.Start()
	s.url = source.URL
	s.signalLinks.add(source)
	var manifests strings.Builder
	for _, name := range append([]string{"always", "never"}, changingTunnels...) {
		fmt.Fprintf(&manifests, signalledTunnel, name)
	}
	err := errors.Join(s.apply(ctx, manifests.String()+fmt.Sprintf(signalManifest, "lasting", s.url)), s.awaitEffects(ctx, "lasting"))
	s.begun.Store(err == nil)
	return err
}

// states describes each Tunnel in the words of stateUnder.
func (s *signals) states(ctx context.Context) (map[string]string, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(object("example.com/v1", "TunnelList", "").GroupVersionKind())
	err := s.api.List(ctx, list, client.InNamespace(namespace), client.MatchingLabels{"shape": "signalled"})
	states := map[string]string{}
	for _, item := range list.Items {
		var tunnel struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &tunnel))
		labels := item.GetLabels()
		state := fmt.Sprintf("state=%s labels=%d annotations=%d", labels["state"], len(labels), len(item.GetAnnotations()))
		for _, c := range tunnel.Status.Conditions {
			state += fmt.Sprintf(" %s %s %s", c.Status, c.Reason, c.Message)
		}
		if labels["passing"] != "" || strings.Contains(fmt.Sprint(item.GetAnnotations()), "passing") {
			state += " passing"
		}
		states[item.GetName()] = state
	}
	return states, err
}

// stateUnder is that of a Tunnel which these Signals select.
func stateUnder(names ...string) string {
	if len(names) == 0 {
		return "state=own labels=2 annotations=0 False Own "
	}
	return fmt.Sprintf("state=%s labels=%d annotations=1 True Signal Selected by Signal %s", names[0], 2+len(names), strings.Join(names, ", ")) +
		strings.Repeat(" passing", len(names)-1)
}

func (s *signals) awaitEffects(ctx context.Context, names ...string) error {
	return await(ctx, fmt.Sprintf("the effects of the Signals %q", names), func(ctx context.Context) error {
		states, err := s.states(ctx)
		for name, state := range states {
			want := stateUnder()
			if slices.Contains(*s.selected.Load(), name) {
				want = stateUnder(names...)
			}
			err = errors.Join(err, unless(state == want, "Tunnel %s has %q, not %q", name, state, want))
		}
		return err
	})
}

func (s *signals) check(ctx context.Context) {
	begun := s.begun.Load()
	switch states, err := s.states(ctx); {
	case err != nil || !begun:
	case states["never"] != stateUnder():
		s.violate("a Tunnel that is never selected has %q", states["never"])
	case !strings.HasPrefix(states["always"], "state=lasting") || !strings.Contains(states["always"], "True Signal Selected by Signal lasting"):
		s.violate("a Tunnel that is always selected has lost the effect, and has %q", states["always"])
	}
}

func (s *signals) churn(ctx, faults context.Context) (err error) {
	r := s.random("signals")
	change := func() {
		s.selected.Store(new(append(slices.DeleteFunc(slices.Clone(changingTunnels), func(string) bool { return r.IntN(2) == 0 }), "always")))
	}
	for err == nil && pause(faults, around(r, s.pace(time.Second))) {
		change()
		if err = errors.Join(s.apply(ctx, fmt.Sprintf(signalManifest, "passing", s.url)), s.awaitEffects(ctx, "lasting", "passing")); err != nil {
			return err
		}
		s.count(sawFollowed)
		change() // The deletion then falls among writes.
		pause(ctx, around(r, 400*time.Millisecond))
		err = s.remove(ctx, "passing")
	}
	return errors.Join(err, s.awaitEffects(ctx, "lasting"))
}

// remove deletes a Signal, and requires that nothing mentions it by the time that it has gone.
func (s *signals) remove(ctx context.Context, signal string) error {
	return await(ctx, "Signal "+signal+" to go", func(ctx context.Context) error {
		if err := s.api.Delete(ctx, &v1alpha1.Signal{ObjectMeta: metav1.ObjectMeta{Name: signal}}); !isGone(err, signal) {
			return errors.Join(err, errors.New("it may still be there"))
		}
		states, err := s.states(ctx)
		for name, state := range states {
			if strings.Contains(state, signal) {
				s.violate("Signal %s has left its effect on Tunnel %s: %q", signal, name, state)
			}
		}
		if err == nil {
			s.count(sawUndone)
		}
		return err
	})
}
