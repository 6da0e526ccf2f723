package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

const (
	// stopGrace is the time from SIGTERM to SIGKILL.
	stopGrace = 10 * time.Second
	// tombstoneLife is how long a terminated instance is remembered.
	tombstoneLife = time.Hour
)

type instance struct {
	options Options
	dir     string
	log     *slog.Logger
	ended   atomic.Bool

	mu     sync.Mutex
	record record
	// process is nil until the claim has been read.
	process *process
	// prepareErr is why the record could not be written, for callers that were waiting for mu.
	prepareErr error
	termSent   bool // This run of the provider has sent SIGTERM.
	failing    bool // The last sweep failed, and logged why.
}

func (i *instance) path(name string) string { return filepath.Join(i.dir, name) }

// prepare fills the folder. Until its last step, nothing will be launched from it.
func (i *instance) prepare(credential agentapi.Credential) error {
	if err := os.MkdirAll(i.path(procDir), 0o700); err != nil {
		return err
	}
	secret, err := json.Marshal(credential)
	if err != nil {
		return err
	}
	if err := writeAtomically(i.path(credentialFile), secret, os.Rename); err != nil {
		return err
	}
	return i.save(i.record)
}

func (i *instance) save(r record) error {
	content, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := writeAtomically(i.path(recordFile), content, os.Rename); err != nil {
		return err
	}
	i.record = r
	return nil
}

func (i *instance) observe() (providerapi.Instance, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.advance()
}

func (i *instance) delete() (providerapi.Instance, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if r := i.record; i.prepareErr == nil && r.DeletedAt.IsZero() && r.TerminatedAt.IsZero() {
		r.DeletedAt = time.Now()
		if err := i.save(r); err != nil {
			return providerapi.Instance{}, fmt.Errorf("record the deletion: %w", err)
		}
	}
	return i.advance()
}

// maintain advances the instance, and reports whether it has expired and its folder is gone.
func (i *instance) maintain() (removed bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	_, err := i.advance()
	if err == nil && i.ended.Load() && time.Since(i.record.TerminatedAt) >= tombstoneLife {
		err = removeInstanceDir(i.dir)
		removed = err == nil
	}
	if err != nil && !i.failing {
		i.log.Error("Cannot look after the instance", "error", err)
	}
	i.failing = err != nil
	return removed
}

// advance does what the record calls for and describes the outcome. The caller holds mu.
func (i *instance) advance() (providerapi.Instance, error) {
	state, err := i.step()
	if err != nil {
		return providerapi.Instance{}, err
	}
	return providerapi.Instance{ID: i.record.ID, Machine: i.record.Machine, State: state, ProviderID: "local://" + i.record.ID}, nil
}

func (i *instance) step() (providerapi.State, error) {
	if i.prepareErr != nil || i.ended.Load() {
		return providerapi.StateTerminated, i.prepareErr
	}
	if i.process == nil {
		if err := i.resolveClaim(); err != nil {
			return "", err
		}
	}
	switch alive, err := i.process.alive(); {
	case err != nil:
		return "", err
	case !alive:
		return providerapi.StateTerminated, i.markTerminated()
	case i.record.DeletedAt.IsZero():
		return providerapi.StateRunning, nil
	case time.Since(i.record.DeletedAt) >= stopGrace:
		return providerapi.StateTerminating, i.process.signal(syscall.SIGKILL)
	case !i.termSent:
		i.termSent = true
		return providerapi.StateTerminating, i.process.signal(syscall.SIGTERM, syscall.SIGCONT)
	}
	return providerapi.StateTerminating, nil
}

// resolveClaim reads which process has claimed the instance. If none has, it launches one, or for a deleted
// instance claims it for nobody. An earlier provider's launcher may still win that race, so it reads again.
func (i *instance) resolveClaim() error {
	claimed, err := readClaim(i.dir)
	if errors.Is(err, fs.ErrNotExist) {
		if i.record.DeletedAt.IsZero() {
			err = i.launch()
		} else {
			_, err = claim(i.dir, process{})
		}
		if err != nil {
			return err
		}
		claimed, err = readClaim(i.dir)
	}
	if err != nil {
		return err
	}
	i.process = &claimed
	return nil
}

func (i *instance) markTerminated() error {
	if err := i.process.killLeftovers(marker(i.record.ID)); err != nil {
		return err
	}
	// The PID goes too, since it may soon be someone else's.
	for _, name := range []string{credentialFile, pidFile} {
		if err := os.RemoveAll(i.path(name)); err != nil {
			return err
		}
	}
	r := i.record
	r.TerminatedAt = time.Now()
	// Someone who removed the folder by hand has left nowhere to write, and nothing to launch from.
	if err := i.save(r); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	i.record = r
	i.ended.Store(true)
	i.log.Info("Terminated", "deleted", !r.DeletedAt.IsZero())
	return nil
}
