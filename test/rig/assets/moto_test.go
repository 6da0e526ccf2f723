package assets

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMotoComesFromPathOrFailsWithAdvice(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	_, err := Moto(t.Context(), io.Discard)
	assert.ErrorContains(t, err, "put moto_server on PATH")

	require.NoError(t, os.WriteFile(filepath.Join(bin, "conda"), []byte("#!/bin/sh\n"), 0o755))
	_, err = Moto(t.Context(), io.Discard)
	assert.ErrorContains(t, err, "did not provide moto_server")

	require.NoError(t, os.WriteFile(filepath.Join(bin, "moto_server"), nil, 0o755))
	found, err := Moto(t.Context(), io.Discard)
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(bin, "moto_server"), found)
}
