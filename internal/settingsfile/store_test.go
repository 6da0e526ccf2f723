package settingsfile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var schema Schema[Watcher] = WatcherSection{Name: "tty", Default: Watcher{Concurrency: 64}, MaxInterval: time.Hour}.Keys

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func concurrency(n int) string { return fmt.Sprintf("watchers: {tty: {concurrency: %d}}\n", n) }

// observed records what a Store tells its callbacks.
type observed struct {
	*Store[Watcher]
	changed  chan [2]int // old and new concurrency
	rejected chan error
	results  map[Result]int
}

func observe(t *testing.T, path string) observed {
	t.Helper()
	s, err := schema.NewStore(path)
	require.NoError(t, err)
	o := observed{s, make(chan [2]int, 100), make(chan error, 100), map[Result]int{}}
	s.OnChange(func(old, now Watcher) {
		assert.Equal(t, now, s.Get())
		o.changed <- [2]int{old.Concurrency, now.Concurrency}
	})
	s.OnReject = func(err error) { o.rejected <- err }
	s.OnReload = func(result Result) { o.results[result]++ }
	return o
}

func background(t *testing.T, run func(context.Context)) {
	var wg sync.WaitGroup
	wg.Go(func() { run(t.Context()) })
	t.Cleanup(wg.Wait)
}

func TestEveryWayOfSavingIsNoticedByEvent(t *testing.T) {
	for name, save := range map[string]func(t *testing.T, dir string, n int){
		"in place": func(t *testing.T, dir string, n int) {
			write(t, dir+"/config.yaml", concurrency(n))
		},
		"rename": func(t *testing.T, dir string, n int) {
			write(t, dir+"/.tmp", concurrency(n))
			require.NoError(t, os.Rename(dir+"/.tmp", dir+"/config.yaml"))
		},
		"ConfigMap": func(t *testing.T, dir string, n int) {
			write(t, fmt.Sprintf("%s/..%d/config.yaml", dir, n), concurrency(n))
			require.NoError(t, os.Symlink(fmt.Sprintf("..%d", n), dir+"/..data_tmp"))
			require.NoError(t, os.Rename(dir+"/..data_tmp", dir+"/..data"))
			require.NoError(t, os.RemoveAll(fmt.Sprintf("%s/..%d", dir, n-1)))
			if n == 1 {
				require.NoError(t, os.Symlink("..data/config.yaml", dir+"/config.yaml"))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			save(t, dir, 1)
			o := observe(t, dir+"/config.yaml")
			o.rereadEvery = time.Hour
			background(t, func(ctx context.Context) { assert.NoError(t, o.Start(ctx)) })
			for n := 2; n <= 4; n++ {
				save(t, dir, n)
				select {
				case change := <-o.changed:
					assert.Equal(t, [2]int{n - 1, n}, change)
				case <-time.After(time.Minute):
					require.FailNow(t, "the edit was not noticed")
				}
			}
			assert.Empty(t, o.rejected)
		})
	}
}

// simulate follows a real file, which starts at concurrency 1, on a fake clock.
// pass raises an event and lets time go by.
func simulate(t *testing.T, test func(t *testing.T, o observed, pass func(time.Duration))) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "config.yaml")
		write(t, path, concurrency(1))
		o := observe(t, path)
		events := make(chan fsnotify.Event)
		background(t, func(ctx context.Context) { o.follow(ctx, logr.Discard(), events, nil, func() {}) })
		synctest.Wait()
		test(t, o, func(d time.Duration) {
			events <- fsnotify.Event{}
			time.Sleep(d)
			synctest.Wait()
		})
	})
}

func TestASlowWriterCausesNoMomentOfDefaults(t *testing.T) {
	simulate(t, func(t *testing.T, o observed, pass func(time.Duration)) {
		write(t, o.path, "")
		pass(8 * time.Second)
		write(t, o.path, "# generated\n")
		pass(8 * time.Second)
		write(t, o.path, "# generated\nwatchers:\n")
		pass(150 * time.Millisecond)
		write(t, o.path, concurrency(2))
		pass(time.Second)
		require.Len(t, o.changed, 1)
		assert.Equal(t, [2]int{1, 2}, <-o.changed)
		assert.Empty(t, o.rejected)
	})
}

func TestAFileLeftEmptyMeansTheDefaults(t *testing.T) {
	simulate(t, func(t *testing.T, o observed, pass func(time.Duration)) {
		write(t, o.path, "")
		pass(11 * time.Second)
		assert.Equal(t, schema.Default(), o.Get())
	})
}

func TestABadOrMissingFileKeepsTheLastGoodSettings(t *testing.T) {
	simulate(t, func(t *testing.T, o observed, pass func(time.Duration)) {
		good := o.Get()
		expectRejection := func(want string) {
			t.Helper()
			pass(time.Minute)
			require.Len(t, o.rejected, 1)
			require.ErrorContains(t, <-o.rejected, want)
			assert.Equal(t, good, o.Get())
		}
		write(t, o.path, "watchers: {tty: {interval: 1s,\n  concurrency: 0}}")
		expectRejection("config.yaml:2: watchers.tty.concurrency")
		write(t, o.path, "colour: red")
		expectRejection("colour")
		require.NoError(t, os.Remove(o.path))
		expectRejection("no such file")

		write(t, o.path, concurrency(1))
		pass(time.Second)
		assert.Empty(t, o.changed)
		assert.Equal(t, map[Result]int{Rejected: 3, Unchanged: 1}, o.results)
	})
}

func TestAnEditWithNoEventIsStillNoticed(t *testing.T) {
	simulate(t, func(t *testing.T, o observed, _ func(time.Duration)) {
		write(t, o.path, concurrency(2))
		time.Sleep(11 * time.Second)
		assert.Len(t, o.changed, 1)
	})
}

func TestABusyFolderDoesNotDelayAReload(t *testing.T) {
	simulate(t, func(t *testing.T, o observed, pass func(time.Duration)) {
		write(t, o.path, concurrency(2))
		for range 100 {
			pass(10 * time.Millisecond)
		}
		assert.Len(t, o.changed, 1)
	})
}

func TestNewStore(t *testing.T) {
	s, err := schema.NewStore("")
	require.NoError(t, err)
	assert.Equal(t, schema.Default(), s.Get())

	dir := t.TempDir()
	_, err = schema.NewStore(dir)
	require.ErrorContains(t, err, "regular file")
	_, err = schema.NewStore(dir + "/config.yaml")
	require.ErrorIs(t, err, os.ErrNotExist)
	write(t, dir+"/config.yaml", concurrency(0))
	_, err = schema.NewStore(dir + "/config.yaml")
	require.ErrorContains(t, err, "out of range")
}
