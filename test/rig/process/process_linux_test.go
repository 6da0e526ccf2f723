package process_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/process"
)

func start(t *testing.T, cmd *exec.Cmd, awaited string) *process.Process {
	t.Helper()
	p, err := process.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(p.Kill)
	require.Eventually(t, func() bool { return strings.Contains(p.Logs(), awaited) }, time.Minute, 10*time.Millisecond)
	return p
}

func TestChildDiesWhenItsParentIsKilled(t *testing.T) {
	const asParent = "PROCESS_TEST_AS_PARENT"
	if os.Getenv(asParent) != "" {
		child := start(t, exec.Command("sleep", "300"), "")
		fmt.Println(child.PID(), "started")
		<-child.Done()
		return
	}

	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), asParent+"=1")
	parent := start(t, cmd, "started")
	var pid int
	_, err := fmt.Sscan(parent.Logs(), &pid)
	require.NoError(t, err)
	child, err := procfs.NewProc(pid)
	require.NoError(t, err)

	parent.Kill()
	assert.Eventually(t, func() bool {
		stat, err := child.Stat()
		return err != nil || stat.State == "Z"
	}, time.Minute, 10*time.Millisecond)
}

func TestAwaitQuotesTheLogOfAProcessThatExits(t *testing.T) {
	p := start(t, exec.Command("sh", "-c", "echo bad flag >&2; exit 3"), "")
	err := p.Await(t.Context(), func(context.Context) error { return errors.New("not yet") })
	assert.ErrorContains(t, err, "exit status 3")
	assert.ErrorContains(t, err, "bad flag")
}

func TestTerminateKillsAndReportsAProcessThatStays(t *testing.T) {
	p := start(t, exec.Command("sh", "-c", "trap '' TERM; echo ready; exec sleep 300"), "ready")
	assert.ErrorContains(t, p.Terminate(10*time.Millisecond), "after SIGTERM")
	assert.True(t, p.Exited())
}
