package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/text/textfile"
)

// What is in an instance's folder, DIR/CLUSTER/MACHINE_UID.
const (
	recordFile     = "instance.json"
	claimFile      = "process.json"
	credentialFile = "credential.json"
	pidFile        = "pid"
	logFile        = "agent.log"
	procDir        = "proc"
)

type record struct {
	ID           string              `json:"id"`
	Machine      providerapi.Machine `json:"machine"`
	DeletedAt    time.Time           `json:"deletedAt,omitzero"`
	TerminatedAt time.Time           `json:"terminatedAt,omitzero"`
}

func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, "provider.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	// A child that a killed provider had just forked shares the lock until its exec.
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return lock, nil
		}
		if time.Now().After(deadline) {
			_ = lock.Close()
			return nil, fmt.Errorf("cannot lock %s, which another provider may be using: %w", dir, err)
		}
	}
}

// load reads every record. A folder with none is not touched, since it may not be ours; if an
// interrupted Create left it, the next one takes it over.
func (p *Provider) load() error {
	paths, err := fs.Glob(os.DirFS(p.options.Dir), "*/*/"+recordFile)
	if err != nil {
		return err
	}
	for _, path := range paths {
		dir := filepath.Dir(path)
		k := key{filepath.Dir(dir), filepath.Base(dir)}
		path = filepath.Join(p.options.Dir, path)
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var r record
		if json.Unmarshal(content, &r) != nil || r.ID == "" || r.Machine.UID != k.uid {
			return fmt.Errorf("%s is not an instance's record: stop its agent and remove the folder", path)
		}
		p.instances[k] = p.newInstance(k, r)
	}
	return nil
}

// removeInstanceDir removes the record last, so that an interrupted removal is taken up again.
func removeInstanceDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != recordFile {
			if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(dir)
}

// writeAtomically drops the temporary file's random name from an error, which may end up in a condition.
func writeAtomically(path string, content []byte, place func(from, to string) error) error {
	err := textfile.Write(path, content, place)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("write %s: %w", filepath.Base(path), errno)
	}
	return err
}

// claim makes p the instance's one process ever, and reports whether it came first. The zero process
// claims an instance that must not start.
func claim(dir string, p process) (won bool, err error) {
	content, err := json.Marshal(p)
	if err != nil {
		return false, err
	}
	if err = writeAtomically(filepath.Join(dir, claimFile), content, os.Link); errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

func readClaim(dir string) (process, error) {
	var p process
	content, err := os.ReadFile(filepath.Join(dir, claimFile))
	if err == nil {
		err = json.Unmarshal(content, &p)
	}
	if err != nil {
		return p, fmt.Errorf("read %s: %w", claimFile, err)
	}
	return p, nil
}
