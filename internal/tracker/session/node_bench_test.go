package session

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
)

// BenchmarkNodeScan scans /proc with 2,000 real processes, 20 of them logins, in 100 containers.
// Making cgroups needs root, so the processes are filed under containers once their cgroup was read.
// It fails if a scan every 2 s would take over 2% of a core for terminals alone, or 3% with other work.
func BenchmarkNodeScan(b *testing.B) {
	b.Run("terminals", func(b *testing.B) { benchmarkNodeScan(b, "", false, 2) })
	b.Run("default work", func(b *testing.B) { benchmarkNodeScan(b, work.Default, false, 3) })
	// The pods share one network namespace here, so each sees this and must look for a forward.
	b.Run("default work and new loopback connections", func(b *testing.B) { benchmarkNodeScan(b, work.Default, true, 3) })
}

// benchmarkNodeScan asks for the work of each container as a pod of its own, one in five of which has an exec.
func benchmarkNodeScan(b *testing.B, list work.List, connect bool, maxPercent float64) {
	const processes, containers, logins, execs = 2000, 100, 20, 20
	owners := map[int]proc.Container{}
	for i := range processes {
		cmd := exec.Command("sleep", "300")
		if i < logins {
			terminal, err := pty.Start(cmd)
			require.NoError(b, err)
			b.Cleanup(func() { _ = terminal.Close() })
		} else {
			// The benchmark is the parent of all, so those that lead a later session look like execs.
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: i >= containers && i < containers+execs, Pdeathsig: syscall.SIGKILL}
			require.NoError(b, cmd.Start())
		}
		b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		owners[cmd.Process.Pid] = proc.Container{ID: fmt.Sprintf("%064x", i%containers)}
	}
	node := NewNode(proc.At("/proc"))
	b.Cleanup(func() { node.scanEach(nil) }) // This closes the stat files, of which a process may keep only so many.
	start := time.Now()
	_, err := node.Scan()
	require.NoError(b, err)
	first := time.Since(start)
	for entry, p := range node.owners.memberships {
		p.container, p.found = owners[entry.PID], p.found.Add(-settleTime)
	}

	for i := range containers {
		if id := fmt.Sprintf("%064x", i); list != "" {
			node.Ask(id, []string{id}, list)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	// Each scan is 2 s later than the last, as far as the search for work can tell.
	now := time.Now()
	node.now, node.timeout = func() time.Time { return now }, time.Minute

	step := func() {
		if now = now.Add(2 * time.Second); connect {
			client, err := net.Dial("tcp", listener.Addr().String())
			require.NoError(b, err)
			server, err := listener.Accept()
			require.NoError(b, err)
			b.Cleanup(func() { _, _ = client.Close(), server.Close() })
		}
	}
	// A pod's sockets are read once when it is first asked about.
	step()
	start = time.Now()
	_, err = node.Scan()
	require.NoError(b, err)
	first += time.Since(start)

	var took []time.Duration
	before := cpuUsed(b)
	for b.Loop() {
		step()
		start := time.Now()
		snapshot, err := node.Scan()
		took = append(took, time.Since(start))
		require.NoError(b, err)
		require.GreaterOrEqual(b, len(snapshot.Status.Containers), containers)
	}
	percent := 100 * (cpuUsed(b) - before).Seconds() / float64(b.N) / 2
	slices.Sort(took)
	b.ReportMetric(percent, "%core-at-2s")
	b.ReportMetric(first.Seconds()*1000, "first-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
	require.LessOrEqual(b, percent, maxPercent)
}

func cpuUsed(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
