package watchers_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

// newFileWatcher is a whole watcher: it reports whether files exist, and their size.
func newFileWatcher(topic *bus.Topic[string, string], paths ...string) (*watchers.Poller[string, string, int64], error) {
	return watchers.NewPoller(watchers.Config[string, string, int64]{
		Name:  "files",
		Topic: topic,
		List:  func(context.Context) ([]string, error) { return paths, nil },
		Probe: func(_ context.Context, path string) (watchers.State, int64, error) {
			info, err := os.Stat(path)
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return watchers.Absent, 0, nil
			case err != nil:
				return watchers.Unknown, 0, err
			}
			return watchers.Present, info.Size(), nil
		},
		Equal: func(a, b int64) bool { return a == b },
	})
}

func Example() {
	lock, err := os.CreateTemp("", "lock")
	must(err)
	must(lock.Close())

	topic := bus.NewTopic("files", func(path string) string { return path })
	watcher, err := newFileWatcher(topic, lock.Name())
	must(err)

	// In an operator: mgr.Add(watcher), and topic.Source for the controller.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	events := topic.Subscribe("printer").Events(ctx)
	go func() { must(watcher.Start(ctx)) }()

	fmt.Println(watcher.Get((<-events).Object).State)
	must(os.Remove(lock.Name()))
	watcher.PollNow(lock.Name())
	fmt.Println(watcher.Get((<-events).Object).State)
	// Output:
	// present
	// absent
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
