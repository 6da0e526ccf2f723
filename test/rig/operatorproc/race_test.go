//go:build race

package operatorproc

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/loopback"
)

// TestMain stands in for an operator with a data race when it is started as one.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "run" {
		m.Run()
		return
	}
	var shared int
	done := make(chan struct{})
	go func() {
		shared++
		close(done)
	}()
	shared++
	<-done
	_, _ = os.Stdout.WriteString("raced\n")
	time.Sleep(time.Hour)
}

func startRacyOperator(t *testing.T) *Operator {
	t.Helper()
	address, err := loopback.Reserve()
	require.NoError(t, err)
	o := &Operator{SettingsFile: filepath.Join(t.TempDir(), "config.yaml"), address: address}
	require.NoError(t, o.launch(os.Args[0], Options{}))
	t.Cleanup(o.Process.Kill)
	require.NoError(t, o.Await(t.Context(), func(context.Context) error {
		if !strings.Contains(o.Logs(), "raced") {
			return errors.New("it has not raced yet")
		}
		return nil
	}))
	return o
}

func TestStopReturnsADataRace(t *testing.T) {
	o := startRacyOperator(t)
	require.ErrorContains(t, o.Stop(), "WARNING: DATA RACE")
	assert.NotPanics(t, o.Kill, "reported twice")
}

func TestKillPanicsOnADataRace(t *testing.T) {
	assert.Panics(t, startRacyOperator(t).Kill)
}
