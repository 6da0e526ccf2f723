package holdcommand

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Install copies the running program to dir/holdfast-tracker, for any user to run. It replaces an
// earlier copy in one step, even one that is running.
func Install(dir string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer func() { _ = self.Close() }()
	draft, err := os.CreateTemp(dir, ".holdfast-tracker-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = io.Copy(draft, self)
	if err := errors.Join(err, draft.Chmod(0o755), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filepath.Join(dir, "holdfast-tracker"))
}
