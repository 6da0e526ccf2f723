package settingsfile

import (
	"context"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/go-logr/logr"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// lookEvery spaces out reads while the folder is busy or a change is settling.
	lookEvery = 100 * time.Millisecond
	// settleTime is how long new content must stand still, since half a file is often valid YAML.
	settleTime = 200 * time.Millisecond
	// blankSettleTime is longer because "command > file" leaves the file empty until the command prints.
	blankSettleTime = 10 * time.Second
	// defaultReread catches changes that raise no event, as on network file systems.
	defaultReread = 10 * time.Second
)

// Start follows the file until ctx ends, and then returns nil. Call it at most once.
// A bad or missing file leaves the last good settings in force.
func (s *Store[T]) Start(ctx context.Context) error {
	if s.path == "" {
		<-ctx.Done()
		return nil
	}
	log := logf.FromContext(ctx).WithName("settings").WithValues("file", s.path)

	// A node that has run out of inotify instances must not stop the operator.
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		log.Error(err, "Cannot watch files; edits will be noticed late", "within", s.rereadEvery)
		s.follow(ctx, log, nil, nil, func() {})
		return nil
	}
	defer func() { _ = watcher.Close() }()

	// Watch the folder, because editors and the kubelet replace the file rather than write to it.
	failing := false
	s.follow(ctx, log, watcher.Events, watcher.Errors, func() {
		err := watcher.Add(filepath.Dir(s.path))
		if err != nil && !failing {
			log.Error(err, "Cannot watch the folder; edits will be noticed late", "within", s.rereadEvery)
		}
		failing = err != nil
	})
	return nil
}

// follow calls watch at the start and at each slow re-read, since a watch dies with its folder.
func (s *Store[T]) follow(ctx context.Context, log logr.Logger, events <-chan fsnotify.Event, errs <-chan error, watch func()) {
	watch()
	reread := time.NewTicker(s.rereadEvery)
	defer reread.Stop()
	look := time.After(0) // the file may have changed since NewStore
	for {
		select {
		case <-ctx.Done():
			return
		case <-look:
			look = nil
			if s.look(log) {
				continue
			}
		case <-events:
		case err := <-errs:
			log.Error(err, "File events were lost; reading the file again")
		case <-reread.C:
			watch()
		}
		// An event never postpones a look, or a busy folder would stop reloads altogether.
		if look == nil {
			look = time.After(lookEvery)
		}
	}
}

// look reads the file and acts on content that has stood still. It returns false to be called again.
func (s *Store[T]) look(log logr.Logger) (settled bool) {
	now := read(s.path)
	if !now.equal(s.pending) {
		s.pending, s.pendingSince = now, time.Now()
	}
	if now.equal(s.handled) {
		return true
	}
	if age := time.Since(s.pendingSince); age < settleTime || (age < blankSettleTime && now.blank()) {
		return false
	}
	s.handled = now
	if now.err != nil {
		s.reject(log, now.err)
	} else if next, err := s.keys.Parse(s.path, now.data); err != nil {
		s.reject(log, err)
	} else {
		s.apply(log, next)
	}
	return true
}

func (s *Store[T]) reject(log logr.Logger, err error) {
	s.report(Rejected)
	log.Error(err, "Settings rejected; keeping the last good settings")
	if s.OnReject != nil {
		s.OnReject(err)
	}
}

func (s *Store[T]) apply(log logr.Logger, next T) {
	old := *s.current.Swap(&next)
	changes := s.keys(&next).changesSince(s.keys(&old))
	if len(changes) == 0 {
		s.report(Unchanged)
		log.Info("Settings reloaded; no value changed")
		return
	}
	s.report(Applied)
	log.Info("Settings reloaded", "changes", changes)
	s.mu.Lock()
	callbacks := s.onChange
	s.mu.Unlock()
	for _, f := range callbacks {
		f(old, next)
	}
}

func (s *Store[T]) report(result Result) {
	if s.OnReload != nil {
		s.OnReload(result)
	}
}
