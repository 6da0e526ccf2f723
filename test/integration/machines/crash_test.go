package machines

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

var (
	kills = flag.Int("kills", 1, "kills that the crash runs are shared among")
	seed  = flag.Uint64("seed", 1, "seed that orders the crash runs")
)

// step is one effect of the operator's: an API write, or a call to the provider if it has no method.
type step struct {
	name               string
	method, path, body string
	ending, inSet      bool
}

// steps are in the order in which they happen. A write is the first step whose path and body it matches.
var steps = []step{
	{name: "create the Machine", method: "POST", path: `/machines$`, inSet: true},
	{name: "add the finalizer", method: "PATCH", path: `/machines/[^/]+$`, body: "holdfast.dev/termination"},
	{name: "create the account", method: "POST", path: `/serviceaccounts$`},
	{name: "create the status Role", method: "POST", path: `/test-\w+/roles$`},
	{name: "bind the status Role", method: "POST", path: `/test-\w+/rolebindings$`},
	{name: "create the token Role", method: "POST", path: `/holdfast-system/roles$`},
	{name: "bind the token Role", method: "POST", path: `/holdfast-system/rolebindings$`},
	{name: "issue the token", method: "POST", path: `/token$`},
	{name: string(fakeprovider.Create)},
	{name: "record the launch", method: "PUT", path: `/machines/.*/status$`, body: `"phase":"Pending"`},
	{name: "claim the Node", method: "PATCH", path: `/nodes/`, body: "machine-uid"},

	{ending: true, name: "delete the Machine", method: "DELETE", path: `/machines/`, inSet: true},
	{ending: true, name: string(fakeprovider.Get)},
	{ending: true, name: "taint the Node", method: "PATCH", path: `/nodes/`, body: "taints"},
	{ending: true, name: "evict the pod", method: "POST", path: `/eviction$`},
	{ending: true, name: "record the drain", method: "PUT", path: `/machines/.*/status$`, body: `"phase":"Terminating"`},
	{ending: true, name: string(fakeprovider.Delete)},
	{ending: true, name: "delete the Node", method: "DELETE", path: `/nodes/`},
	{ending: true, name: "release the Node", method: "PATCH", path: `/nodes/`},
	{ending: true, name: "record the end", method: "PUT", path: `/machines/.*/status$`, body: `"phase":"Stopped"`},
	{ending: true, name: "delete the account", method: "DELETE", path: `/serviceaccounts/`},
	{ending: true, name: "remove the finalizer", method: "PATCH", path: `/machines/[^/]+$`},
}

type crashRun struct {
	step
	after bool
	id    string

	owner           client.Object
	machine         *v1alpha1.Machine
	node            *corev1.Node
	pod             *corev1.Pod
	armed, wasThere atomic.Bool
}

// TestKillAtEveryStep makes one run for each side of each step. A run is the whole life of one Machine, with
// a Node and a pod, in which the operator dies by SIGKILL just before or just after that step takes effect.
//
// The call that is a run's step is left hanging, and the operator is killed once every run of a batch
// hangs. So one kill serves many runs, and by default all of them. With -kills=100 there are 100 runs,
// each with a kill of its own.
func TestKillAtEveryStep(t *testing.T) {
	require.True(t, *kills >= 1 && *kills <= 1000, "-kills must be from 1 to 1000")
	places := rand.New(rand.NewPCG(*seed, 0)).Perm(2 * len(steps))
	runs := make([]*crashRun, max(len(places), *kills))
	for i := range runs {
		place := places[i%len(places)]
		runs[i] = &crashRun{step: steps[place/2], after: place%2 == 1, id: fmt.Sprintf("run-%03d", i)}
	}
	s := newSite(t)
	s.hangAtSteps(runs)
	for i := range *kills {
		s.crash(runs[i*len(runs) / *kills : (i+1)*len(runs) / *kills])
	}

	hit := map[string]bool{}
	for _, r := range runs {
		if r.wasThere.Load() {
			hit[fmt.Sprint(r.name, r.after)] = true
		}
		assert.Equal(t, 1, s.cloud.Launches(string(r.machine.UID)), "launches of %s, killed at %q", r.id, r.name)
	}
	assert.Len(t, hit, 2*len(steps))
	assert.Equal(t, len(runs), s.cloud.TotalLaunches(), "a set made a second Machine")
	s.Eventually("the agents' Roles to be collected", func() bool {
		var bindings rbacv1.RoleBindingList
		var roles rbacv1.RoleList
		require.NoError(t, s.API.List(t.Context(), &bindings, client.MatchingLabels{"app.kubernetes.io/managed-by": "holdfast"}))
		require.NoError(t, s.API.List(t.Context(), &roles, client.MatchingLabels{"app.kubernetes.io/managed-by": "holdfast"}))
		return !slices.ContainsFunc(runs, func(r *crashRun) bool {
			name := account(r.machine).Name
			return slices.ContainsFunc(bindings.Items, func(b rbacv1.RoleBinding) bool { return strings.HasPrefix(b.Name, name) }) ||
				slices.ContainsFunc(roles.Items, func(role rbacv1.Role) bool { return strings.HasPrefix(role.Name, name) })
		})
	})
}

func (s *site) crash(batch []*crashRun) {
	var launching, ending []*crashRun
	for _, r := range batch {
		if r.ending {
			ending = append(ending, r)
			s.begin(r)
		} else {
			launching = append(launching, r)
		}
	}
	s.Eventually("the Machines that will terminate to have their Nodes", func() bool { return s.advance(ending) })
	for _, r := range launching {
		r.armed.Store(true)
		s.begin(r)
	}
	for _, r := range ending {
		r.armed.Store(true)
		s.remove(r.owner)
	}
	s.Eventually("every run to reach its step", func() bool {
		s.advance(launching)
		return !slices.ContainsFunc(batch, func(r *crashRun) bool { return !r.wasThere.Load() })
	})
	restart(s.T, usual, func() {
		for _, r := range batch {
			r.armed.Store(false)
		}
	})

	s.Eventually("the interrupted launches to finish", func() bool { return s.advance(launching) })
	for _, r := range launching {
		s.remove(r.owner)
	}
	s.awaitLaunched(0)
	assert.Zero(s, s.cloud.Live(), "instances were leaked")
	for _, r := range batch {
		s.awaitGone(r.owner)
		for _, obj := range []client.Object{account(r.machine), r.node, r.pod} {
			assert.False(s, s.exists(obj), "%T of %s is left, killed at %q", obj, r.id, r.name)
		}
	}
}

func (s *site) begin(r *crashRun) {
	if r.inSet {
		r.owner = s.addSet(r.id, 1, s.spec())
	} else {
		r.owner = s.addMachine(r.id, s.spec())
	}
}

// advance gives each launched Machine a Node with a pod, and reports whether all have claimed theirs.
func (s *site) advance(runs []*crashRun) bool {
	all, done := s.machinesIn(informers), 0
	for _, r := range runs {
		i := slices.IndexFunc(all, func(m v1alpha1.Machine) bool { return strings.HasPrefix(m.Name, r.id) && m.Is("Launched") })
		switch {
		case i < 0:
		case r.node == nil:
			r.machine = &all[i]
			r.node = s.addNode(r.id, r.machine.Status.ProviderID)
			r.pod = newPod(r.id, r.node.Name, 0)
			s.Create(r.pod)
		case len(all[i].Status.Nodes) == 1:
			done++
		}
	}
	return done == len(runs)
}

// hangAtSteps makes the call that is an armed run's step hang until the operator is gone.
func (s *site) hangAtSteps(runs []*crashRun) {
	var byUID sync.Map
	hang := func(ctx context.Context, r *crashRun, name string, after bool) error {
		if !r.armed.Load() || r.name != name || r.after != after {
			return nil
		}
		r.wasThere.Store(true)
		<-ctx.Done()
		return ctx.Err()
	}
	s.cloud.SetHook(func(ctx context.Context, call fakeprovider.Call) error {
		if r, found := byUID.Load(call.Machine.UID); found {
			return hang(ctx, r.(*crashRun), string(call.Op), call.After)
		}
		return nil
	})

	runID, accountUID := regexp.MustCompile(`run-\d{3}`), regexp.MustCompile(`holdfast-agent-([-0-9a-f]{36})`)
	paths := map[string]*regexp.Regexp{}
	for _, st := range steps {
		paths[st.name] = regexp.MustCompile(st.path)
	}
	s.onWrite(func(ctx context.Context, w write, after bool) error {
		i := slices.IndexFunc(steps, func(st step) bool {
			return st.method == w.method && paths[st.name].MatchString(w.path) && strings.Contains(w.body, st.body)
		})
		if i < 0 || (!w.mentions(s.Namespace) && !w.mentions(operatorproc.Namespace)) {
			return nil
		}
		// The account's creation names both the run and the UID. Later calls may have only the UID.
		id, uid := runID.FindString(w.path+w.body), accountUID.FindStringSubmatch(w.path+w.body)
		if n := slices.IndexFunc(runs, func(r *crashRun) bool { return r.id == id }); n >= 0 {
			if uid != nil {
				byUID.Store(uid[1], runs[n])
			}
			return hang(ctx, runs[n], steps[i].name, after)
		}
		if uid != nil {
			if r, found := byUID.Load(uid[1]); found {
				return hang(ctx, r.(*crashRun), steps[i].name, after)
			}
		}
		return nil
	})
}
