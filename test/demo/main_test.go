package main

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/test/rig/process"
)

func TestDemoPlaysKeepsTheClusterAndCleansUpWhenInterrupted(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out process.Log
	status := make(chan int, 1)
	go func() { status <- run(ctx, []string{"--keep"}, &out, &out) }()

	for !strings.Contains(out.String(), "export KUBECONFIG='"+temp) {
		select {
		case code := <-status:
			t.Fatalf("the demo ended with status %d:\n%s", code, &out)
		case <-time.After(100 * time.Millisecond):
		}
	}
	interrupt()
	assert.Equal(t, 0, <-status)
	assert.Contains(t, out.String(), "refused with HTTP 429")
	assert.Contains(t, out.String(), "refused with HTTP 403")
	assert.Contains(t, out.String(), `deployment "toolbox" successfully rolled out`)
	assert.Contains(t, out.String(), "Event RolloutComplete on devbox")
	assert.Contains(t, out.String(), "Deleted Tunnel heartbeat/edge-4")
	assert.Contains(t, out.String(), "nothing was deleted")
	assert.Contains(t, out.String(), "Event SignalUndone on")
	assert.Contains(t, out.String(), "Event InstanceVanished on proxies-")
	assert.Contains(t, out.String(), "no agent process is left")
	assert.Contains(t, out.String(), `{"serial":9007199254740993,"site":"Zürich"}`)
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestChaptersAreChosenByName(t *testing.T) {
	chosen, err := chooseChapters([]string{"rollout"})
	require.NoError(t, err)
	require.Len(t, chosen, 1)
	assert.Equal(t, "rollout", chosen[0].name)

	var stderr strings.Builder
	assert.Equal(t, 2, run(t.Context(), []string{"rolout"}, io.Discard, &stderr))
	assert.Contains(t, stderr.String(), `there is no chapter "rolout"`)
	assert.Contains(t, stderr.String(), "  rollout ")
}
