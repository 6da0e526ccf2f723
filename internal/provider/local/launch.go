package local

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	// launcherName is argv[0] of this program when it runs as a launcher.
	launcherName = "holdfast-local-launcher"
	// reportFD is where a launcher writes why it failed. A successful exec closes it with nothing written.
	reportFD      = 3
	launchTimeout = 30 * time.Second
)

// launch starts a launcher and waits until it has become the agent, or lost the claim to another.
func (i *instance) launch() error {
	output, err := os.OpenFile(i.path(logFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	report, reportEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = report.Close() }()

	cmd := &exec.Cmd{
		Path:        "/proc/self/exe", // still there after an upgrade has replaced the file
		Args:        []string{launcherName, i.dir, i.options.Agent, "--credential", i.path(credentialFile), "--proc", i.path(procDir)},
		Env:         append(os.Environ(), marker(i.record.ID)),
		Dir:         i.dir,
		Stdout:      output,
		Stderr:      output,
		ExtraFiles:  []*os.File{reportEnd},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if i.options.AgentConfig != "" {
		cmd.Args = append(cmd.Args, "--config", i.options.AgentConfig)
	}
	err = cmd.Start()
	_ = reportEnd.Close()
	if err != nil {
		return fmt.Errorf("start the agent: %w", err)
	}
	go func() {
		_ = cmd.Wait() // however it ended, the instance is Terminated
		if !i.ended.Load() {
			_, _ = i.observe() // stops counting it against MaxInstances; the next sweep logs any failure
		}
	}()

	if err := report.SetReadDeadline(time.Now().Add(launchTimeout)); err != nil {
		return err
	}
	problem, err := io.ReadAll(report)
	if err != nil {
		return fmt.Errorf("the agent did not start within %s", launchTimeout)
	}
	if len(problem) > 0 {
		return fmt.Errorf("start the agent: %s", problem)
	}
	i.log.Info("Launched", "pid", cmd.Process.Pid, "dir", i.dir)
	return nil
}

// LaunchIfAsked returns at once, unless a Provider started this process as a launcher. A launcher claims
// its instance and then becomes the agent, so the PID is on disk first whatever happens to the provider.
//
// Call it from an init function. Those run on the first thread; an exec from any other makes the
// process look like a zombie for a moment.
func LaunchIfAsked() {
	if len(os.Args) < 3 || os.Args[0] != launcherName {
		return
	}
	syscall.CloseOnExec(reportFD)
	if err := claimAndExec(os.Args[1], os.Args[2:]); err != nil {
		_, _ = fmt.Fprint(os.NewFile(reportFD, "report"), err)
		_, _ = fmt.Fprintln(os.Stderr, "Cannot start the agent:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// claimAndExec does not return on success. It returns nil if another process has claimed the instance.
func claimAndExec(dir string, command []string) error {
	me, err := self()
	if err != nil {
		return err
	}
	if won, err := claim(dir, me); !won {
		return err
	}
	if err := writeAtomically(filepath.Join(dir, pidFile), []byte(strconv.Itoa(me.PID)+"\n"), os.Rename); err != nil {
		return err
	}
	return fmt.Errorf("%s: %w", command[0], syscall.Exec(command[0], command, os.Environ()))
}
