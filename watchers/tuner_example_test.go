package watchers_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast-operator/holdfast/bus"
	"github.com/holdfast-operator/holdfast/watchers"
)

func ExampleNewTuner() {
	watcher, err := newFileWatcher(bus.NewTopic("files", func(path string) string { return path }))
	must(err)
	dir, err := os.MkdirTemp("", "tuning")
	must(err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "tuning.yaml")

	// A mistake stops the program at start, and says where it is.
	must(os.WriteFile(path, []byte("watchers: {file: {interval: 30s}}"), 0o600))
	_, err = watchers.NewTuner(path, watcher)
	fmt.Println(strings.TrimPrefix(err.Error(), dir+string(filepath.Separator)))

	must(os.WriteFile(path, []byte("watchers: {files: {interval: 30s, rate: 600/m}}"), 0o600))
	tuner, err := watchers.NewTuner(path, watcher)
	must(err)

	// In an operator: mgr.Add(watcher) and mgr.Add(tuner). Edits to the file then apply live.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { must(tuner.Start(ctx)) }()
	// Output:
	// tuning.yaml:1: unknown key "watchers.file" (did you mean watchers.files?); allowed here: files
}
