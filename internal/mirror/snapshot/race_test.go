package snapshot

import (
	"iter"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

// actor is a process at work on a store. It may lose a race, but fails the test on any other error.
type actor func(*testing.T, *Store)

func saves(source v1alpha1.SnapshotSource, state, password string) actor {
	return func(t *testing.T, s *Store) {
		_, err := save(t, s, source, state, password)
		requireSuccessOrLostRace(t, err)
	}
}

// prunes calls Prune several times, as if that much time had gone by.
func prunes(times int, after time.Duration) actor {
	return func(t *testing.T, s *Store) {
		for range times {
			_, err := s.Prune(t.Context(), inventory(t, s), nil, time.Now().Add(after))
			requireSuccessOrLostRace(t, err)
		}
	}
}

// marksEverySecret is the write of an earlier Prune, which arrives when it is no longer true.
func marksEverySecret(t *testing.T, s *Store) {
	secrets, err := s.ListSecrets(t.Context())
	require.NoError(t, err)
	for _, secret := range secrets {
		require.NoError(t, s.markUnused(t.Context(), secret.Name))
	}
}

func inTurn(actors ...actor) actor {
	return func(t *testing.T, s *Store) {
		for _, act := range actors {
			act(t, s)
		}
	}
}

func requireSuccessOrLostRace(t *testing.T, err error) {
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
		require.NoError(t, err)
	}
}

func inventory(t *testing.T, s *Store) Inventory {
	items, err := s.Inventory(t.Context(), func() Versions { return nil })
	require.NoError(t, err)
	return items
}

// requireWhole loads every snapshot. It returns how many there are, and how many other objects none uses.
func requireWhole(t *testing.T, s *Store, when ...any) (snapshots, unused int) {
	items, used := inventory(t, s), sets.New[string]()
	for _, item := range items {
		if item.IsSnapshot() {
			head, err := s.Head(t.Context(), item.Name)
			require.NoError(t, err)
			content, err := s.Load(t.Context(), head)
			require.NoError(t, err, when...)
			used.Insert(head.Name).Insert(head.Spec.Parts...).Insert(slices.Collect(maps.Keys(content.Secrets))...)
			snapshots++
		}
	}
	return snapshots, len(items) - len(used)
}

// start runs an actor up to its first request. advance lets it make n more, and reports whether it
// has another to make. An actor that is held before a request is a frozen process, or a late request.
func start(t *testing.T, s *Store, act actor) (advance func(n int) bool) {
	next, _ := iter.Pull(func(yield func(struct{}) bool) {
		own := *s
		own.Client = before(s.Client, func(bool) error {
			yield(struct{}{})
			return nil
		})
		act(t, &own)
	})
	_, more := next()
	return func(n int) bool {
		for ; more && n > 0; n-- {
			_, more = next()
		}
		return more
	}
}

// The first actor makes i requests and the second j, for every i and j. Then each finishes.
func TestNoInterleavingDamagesASnapshot(t *testing.T) {
	one, two := twoParts(t, 1), twoParts(t, 2)
	reborn, sibling := network, network
	reborn.UID, sibling.Name = "3", "sibling"
	// The second runs so much later that it abandons every reservation that it sees.
	pruning, abandoning := prunes(2, 0), prunes(3, 2*abandonAfter)
	dropped := inTurn(saves(network, one, "one"), saves(network, "small", "two"))

	for name, c := range map[string]struct{ earlier, first, second actor }{
		"a first save":            {inTurn(), saves(network, one, "one"), abandoning},
		"a change":                {saves(network, "small", "two"), saves(network, one, "one"), abandoning},
		"a return to old content": {dropped, saves(network, one, "one"), pruning},
		"a Secret changes hands":  {inTurn(dropped, prunes(1, 0)), saves(sibling, "small", "one"), pruning},
		"a late mark":             {inTurn(), prunes(1, 0), inTurn(saves(network, "small", "one"), marksEverySecret)},
		"two leaders":             {saves(network, "small", "two"), saves(network, one, "one"), inTurn(saves(network, "other", "two"), pruning)},
		"a late save of a replaced object": {
			saves(network, two, "one"), saves(reborn, "small", "one"), inTurn(saves(network, "last", "one"), prunes(1, 0)),
		},
	} {
		t.Run(name, func(t *testing.T) {
			for i, moreI := 0, true; moreI; i++ {
				for j, moreJ := 0, true; moreJ; j++ {
					s := newStore(t)
					c.earlier(t, s)
					first, second := start(t, s, c.first), start(t, s, c.second)
					moreI, moreJ = first(i), second(j)
					first(math.MaxInt)
					second(math.MaxInt)
					requireWhole(t, s, "i=%d j=%d", i, j)
				}
			}
		})
	}
}

func TestWhatAFailedSaveLeftIsKeptForTheNextTryAndThenPruned(t *testing.T) {
	large := twoParts(t, 1)
	for snapshots, earlier := range []actor{inTurn(), saves(network, "old", "old")} {
		s := newStore(t)
		earlier(t, s)
		_, err := save(t, limited(s, 4, errCut), network, large, "new")
		require.ErrorIs(t, err, errCut)
		stored := inventory(t, s)

		again, err := s.Prune(t.Context(), stored, nil, time.Now())
		require.NoError(t, err)
		require.Len(t, again, 1)
		require.Equal(t, stored, inventory(t, s))

		for len(again) > 0 {
			again, err = s.Prune(t.Context(), inventory(t, s), nil, again[0])
			require.NoError(t, err)
		}
		whole, unused := requireWhole(t, s)
		require.Equal(t, snapshots, whole)
		require.Zero(t, unused)
	}
}

func TestAnObjectsLastStateIsTheOneThatIsSetAside(t *testing.T) {
	s, reborn := newStore(t), network
	reborn.UID = "3"
	saves(network, "first", "one")(t, s)
	_, err := save(t, limited(s, 2, errCut), reborn, "new", "one")
	require.ErrorIs(t, err, errCut)
	inTurn(saves(network, "last", "one"), saves(reborn, "new", "one"))(t, s)

	items := slices.DeleteFunc(inventory(t, s), func(i Item) bool { return i.Role() != RoleReplaced })
	require.Len(t, items, 1)
	aside, err := s.Head(t.Context(), items[0].Name)
	require.NoError(t, err)
	content, err := s.Load(t.Context(), aside)
	require.NoError(t, err)
	require.Equal(t, "last", content.Fields[0].Value)
}
