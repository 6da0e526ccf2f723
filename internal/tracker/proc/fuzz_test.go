package proc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const statTail = " S 1 42 42 34816 42 4194304 0 0 0 0 7 3 0 0 20 0 1 0 900 0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n"

// A process chooses its own name, which must not shift the fields after it.
func FuzzProcessName(f *testing.F) {
	f.Add("tmux: server")
	f.Add(") R 0 0 0 0 (\n")
	want, err := parseStat([]byte("42 (sh)" + statTail))
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, name string) {
		got, err := parseStat([]byte("42 (" + name + ")" + statTail))
		require.NoError(t, err)
		got.Name = want.Name
		require.Equal(t, want, got)
	})
}

// A container chooses the names of its child cgroups, which must not make it another container.
func FuzzChildCgroup(f *testing.F) {
	const own = "0::/kubepods.slice/kubepods-pod11111111_2222_3333_4444_555555555555.slice/cri-containerd-" +
		"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.scope"
	f.Add("init.scope")
	f.Add("kubepods/pod99999999-2222-3333-4444-555555555555/bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb")
	want, err := parseCgroup([]byte(own + "\n"))
	require.NoError(f, err)
	require.NotZero(f, want.Container("/"))
	f.Fuzz(func(t *testing.T, child string) {
		// The kernel allows no line break in a name.
		got, err := parseCgroup([]byte(own + "/" + strings.ReplaceAll(child, "\n", "") + "\n"))
		require.NoError(t, err)
		require.Equal(t, want.Container("/"), got.Container("/"))
	})
}
