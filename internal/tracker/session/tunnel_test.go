package session

import (
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/connection"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// sshd starts a process that passes for the server of a connection, and that holds a listener and this many
// connections. send passes data to one of them.
func sshd(t *testing.T, connections int) (server proc.Process, port int, send func(connection int)) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	cmd := exec.Command("sh", "-c", "printf sshd >/proc/self/comm; trap : CHLD; echo; read x")
	hold := func(file *os.File, err error) {
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	hold(listener.File())
	var peers, held []net.Conn
	for range connections {
		peer, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		accepted, err := listener.AcceptTCP()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = peer.Close(), accepted.Close() })
		hold(accepted.File())
		peers, held = append(peers, peer), append(held, accepted)
	}
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = stdin.Close(), cmd.Wait() })
	_, err = stdout.Read(make([]byte, 1))
	require.NoError(t, err)
	server, err = proc.At("/proc").Process(cmd.Process.Pid)
	require.NoError(t, err)
	return server, listener.Addr().(*net.TCPAddr).Port, func(i int) {
		_, err := peers[i].Write(make([]byte, 1000))
		require.NoError(t, err)
		_, err = io.ReadFull(held[i], make([]byte, 1000))
		require.NoError(t, err)
	}
}

func TestATunnelBesideATerminalIsSSHAndTheTerminalsOutputIsNot(t *testing.T) {
	for name, ration := range map[string]*connection.Ration{"sidecar": nil, "node": connection.NewRation()} {
		t.Run(name, func(t *testing.T) {
			scanner, now := newWorkScanner(proc.At("/proc"), ration), time.Now()
			scan := func(server proc.Process) []trackerapi.Session {
				now = now.Add(time.Minute)
				shell := proc.Process{ID: proc.ID{PID: server.PID + 1}, Parent: server.PID, Terminal: 0x8800}
				f := newFamily([]proc.Process{server, shell}, func(int) string { return "" })
				found, err := (&workScan{workScanner: scanner, family: f, wants: wants{ssh: true}, now: now, userName: numericUser}).run()
				require.NoError(t, err)
				return found
			}
			const client, forwarded = 0, 1

			login, _, send := sshd(t, 1)
			assert.Empty(t, scan(login))
			send(client)
			assert.Empty(t, scan(login))

			server, _, send := sshd(t, 2)
			// The kernel may skip a socket while others come and go, so each step may take several tries.
			await := func(idle float64, why string, connections ...int) {
				for deadline := time.Now().Add(time.Minute); ; {
					for _, c := range connections {
						send(c)
					}
					if found := scan(server); len(found) == 1 && found[0].Kind == trackerapi.KindSSH && min(found[0].IdleSeconds, 120) == idle {
						return
					}
					require.True(t, time.Now().Before(deadline), why)
				}
			}
			await(0, "a tunnel starts as active")
			await(120, "a terminal's output is no activity", client)
			await(0, "a tunnel's traffic is activity", client, forwarded)
		})
	}
}
