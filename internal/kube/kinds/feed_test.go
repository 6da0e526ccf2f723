package kinds

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
)

var (
	errExpired = apierrors.NewResourceExpired("too old resource version: 10 (20)")
	errDenied  = apierrors.NewForbidden(tunnels.Resource.GroupResource(), "", errors.New("no RBAC rule allows it"))
)

func TestAFeedIsSyncedOnlyAfterEveryPageAndAnOpenWatch(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		feed := s.client.Follow(t.Context(), tunnels, []string{"edge"}, "pool=x", s)
		first := s.next()
		assert.Equal(t, "/apis/example.com/v1/namespaces/edge/tunnels?continue=&labelSelector=pool%3Dx&limit=250", first.URL.RequestURI())
		first.list("10", "page-2", tunnel("a", "1"))
		second := s.next()
		assert.Equal(t, "page-2", second.FormValue("continue"))
		second.list("10", "", tunnel("b", "2"))
		assert.Equal(t, "put a@1, put b@2", s.told())
		require.ErrorIs(t, feed.Err(), ErrNotSynced)

		third := s.next()
		assert.Equal(t, first.URL.Path, third.URL.Path)
		assert.Equal(t, "pool=x", third.FormValue("labelSelector"))
		w := third.watch("10")
		require.NoError(t, feed.Err())
		w.send(watch.Added, tunnel("c", "11"))
		w.send(watch.Modified, tunnel("a", "12"))
		w.send(watch.Deleted, tunnel("b", "13"))
		assert.Equal(t, "synced, put c@11, put a@12, remove b", s.told())
	})
}

func TestLargeObjectsAreListedInSmallPages(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		s.client.FollowLarge(t.Context(), tunnels, nil, "", s)
		assert.Equal(t, "16", s.next().FormValue("limit"))
	})
}

func TestAWatchThatEndsNormallyResumesWithoutABreak(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		feed, w := s.synced()
		time.Sleep(watchFor)
		w.end()
		w = s.next().watch("10")
		w.send(watch.Bookmark, tunnel("", "20"))
		w.end()
		require.NoError(t, feed.Err())
		s.next().watch("20")
		assert.Empty(t, s.told())
	})
}

func TestABrokenWatchIsReportedAndFollowedByARelist(t *testing.T) {
	for cause, breakIt := range map[string]func(*server, *openWatch){
		"too old resource version": func(s *server, w *openWatch) { w.send(watch.Error, statusJSON(s.t, errExpired)) },
		"unable to decode":         func(_ *server, w *openWatch) { w.send("GARBLED", "{}") },
		"ended early":              func(_ *server, w *openWatch) { w.end() },
		"is forbidden": func(s *server, w *openWatch) {
			time.Sleep(watchFor)
			w.end()
			s.next().fail(errDenied)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			withServer(t, func(t *testing.T, s *server) {
				feed, w := s.synced(tunnel("kept", "1"), tunnel("deleted", "2"))
				breakIt(s, w)
				assert.Equal(t, "broken", s.told())
				require.ErrorContains(t, feed.Err(), cause)

				s.next().list("30", "", tunnel("kept", "1"), tunnel("new", "25"))
				require.Error(t, feed.Err())
				s.next().watch("30")
				assert.Equal(t, "put kept@1, put new@25, remove deleted, synced", s.told())
				assert.NoError(t, feed.Err())
			})
		})
	}
}

func TestAWatchThatOutlivesItsTimeoutIsBroken(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		s.synced()
		s.next().list("10", "")
		assert.Equal(t, "broken", s.told())
	})
}

func TestAnIncompleteListRemovesNothing(t *testing.T) {
	for name, lastPage := range map[string]func(*request){
		"expired token": func(r *request) { r.fail(errExpired) },
		"cut short":     func(r *request) { r.answerText(http.StatusOK, `{"metadata": {"resourceVersion": "30"}, "items": [`) },
		"not a list":    func(r *request) { r.answerText(http.StatusOK, `{}`) },
		"no answer":     func(*request) { time.Sleep(listTimeout) },
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(t *testing.T, s *server) {
				_, w := s.synced(tunnel("a", "1"), tunnel("b", "2"))
				w.end()
				s.next().list("30", "page-2", tunnel("a", "1"))
				lastPage(s.next())
				assert.Equal(t, "broken, put a@1, broken", s.told())

				again := s.next()
				assert.Empty(t, again.FormValue("continue"))
				again.list("40", "", tunnel("b", "2"))
				assert.Equal(t, "put b@2, remove a", s.told())
			})
		})
	}
}

func TestARefusedFeedBacksOffAndRecovers(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		feed := s.client.Follow(t.Context(), tunnels, nil, "", s)
		r := s.next()
		var pause time.Duration
		for range 20 {
			r.fail(errDenied)
			require.True(t, apierrors.IsForbidden(feed.Err()), feed.Err())
			assert.Equal(t, "broken", s.told())
			refused := time.Now()
			r = s.next()
			pause = time.Since(refused)
		}
		assert.InDelta(t, 5, pause.Seconds(), 2.5)

		r.list("10", "")
		w := s.next().watch("10")
		require.NoError(t, feed.Err())
		time.Sleep(2 * time.Minute)
		w.send(watch.Error, statusJSON(t, errExpired))
		broke := time.Now()
		s.next()
		assert.Less(t, time.Since(broke), time.Second, "a watch that worked for a while resets the backoff")
	})
}

func TestAFeedIsBrokenWhileAnyNamespaceIs(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		feed := s.client.Follow(t.Context(), tunnels, []string{"a", "b"}, "", s)
		one, other := s.next(), s.next()
		one.list("10", "")
		s.next().watch("10")
		require.ErrorIs(t, feed.Err(), ErrNotSynced)
		other.list("20", "")
		w := s.next().watch("20")
		require.NoError(t, feed.Err())
		w.send(watch.Error, statusJSON(t, errExpired))
		assert.True(t, apierrors.IsResourceExpired(feed.Err()), feed.Err())
	})
}

func TestCheckFindsAFailingServerBehindAQuietWatch(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		feed, _ := s.synced()
		checked := make(chan error, 1)
		check := func() *request {
			go func() { checked <- feed.Check(t.Context()) }()
			return s.next()
		}
		r := check()
		assert.Equal(t, "1", r.FormValue("limit"))
		r.list("10", "more", tunnel("a", "1"))
		require.NoError(t, <-checked)
		check().fail(apierrors.NewServiceUnavailable("etcd is down"))
		require.ErrorContains(t, <-checked, "etcd is down")
		assert.Empty(t, s.told())
	})
}

func TestStoppingIsNotABreak(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		feed, _ := s.synced()
		feed.Stop()
		assert.Empty(t, s.told())
	})
}

func TestFollowVersionsAsksOnlyForMetadata(t *testing.T) {
	const metadata = `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"name": "a", "resourceVersion": %q}}`
	withServer(t, func(t *testing.T, s *server) {
		feed := s.client.FollowVersions(t.Context(), tunnels, nil, s)
		r := s.next()
		assert.Contains(t, r.Header.Get("Accept"), "as=PartialObjectMetadataList;")
		r.answerText(http.StatusOK, fmt.Sprintf(
			`{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "metadata": {"resourceVersion": "10"}, "items": [`+metadata+`]}`, "1"))
		r = s.next()
		assert.Contains(t, r.Header.Get("Accept"), "as=PartialObjectMetadata;")
		w := r.watch("10")
		w.send(watch.Modified, fmt.Sprintf(metadata, "11"))
		w.send(watch.Deleted, fmt.Sprintf(metadata, "12"))
		w.send(watch.Error, statusJSON(t, errExpired))
		assert.Equal(t, "put a@1, synced, put a@11, remove a, broken", s.told())
		assert.True(t, apierrors.IsResourceExpired(feed.Err()), feed.Err())
	})
}
