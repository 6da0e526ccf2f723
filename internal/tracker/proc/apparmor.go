package proc

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// LacksOurProfile reports whether AppArmor confines the caller and not the process. The runtimes' default profile
// then denies the right to trace it, which reading its stat file asks for. The read still gives all that we use,
// but the kernel logs each denial. So it does for this call, whose answer is worth keeping. In doubt that is no.
func (f FS) LacksOurProfile(pid int) bool {
	return bytes.HasSuffix(f.profile(f.Self()), []byte(" (enforce)")) && string(f.profile(pid)) == "unconfined"
}

// profile returns "NAME (MODE)" or "unconfined". The second file is for Linux before 5.8,
// and may hold another security module's label, which has neither form.
func (f FS) profile(pid int) []byte {
	for _, file := range []string{"attr/apparmor/current", "attr/current"} {
		label, err := parseFile(unix.AT_FDCWD, f.path(pid, file), func(data []byte) ([]byte, error) {
			return bytes.Clone(bytes.TrimSpace(data)), nil
		})
		if err == nil {
			return label
		}
	}
	return nil
}
