package proc

import (
	"bytes"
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

// A container chooses what it mounts, and no other mount may make a login pass for the console.
func FuzzMountPoint(f *testing.F) {
	f.Add("/0", "/dev/console")
	f.Add("/0", "/dev/console2")
	f.Add("/0", "/dev/console\u00a0x")
	f.Add("/0 /dev/console rw - devpts ", "/mnt\n11 9 0:50 /0 /dev/console rw - devpts ")
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace // as the kernel does
	f.Fuzz(func(t *testing.T, root, point string) {
		if root == "" || point == "" || len(root)+len(point) > 8192 {
			return
		}
		mounts := "10 9 0:50 / /dev/pts rw - devpts devpts rw\n11 9 0:50 " + escape(root) + " " + escape(point) + " rw - devpts devpts rw\n"
		console, err := isConsole(strings.NewReader(mounts), 0x8800)
		require.NoError(t, err)
		require.Equal(t, root == "/0" && point == "/dev/console", console)
	})
}

// A file that is cut short must be an error or read the same, never another process.
func FuzzTruncatedStat(f *testing.F) {
	f.Add([]byte("42 (sh)"+statTail), uint(40))
	f.Add([]byte("42 (sh)"+statTail), uint(80))
	f.Add([]byte(")("), uint(1))
	f.Fuzz(func(t *testing.T, data []byte, length uint) {
		whole, err := parseStat(data)
		cut := data[:min(length, uint(len(data)))]
		if part, partErr := parseStat(cut); partErr == nil && bytes.LastIndexByte(data, ')') < len(cut) {
			require.NoError(t, err)
			require.Equal(t, whole, part)
		}
	})
}
