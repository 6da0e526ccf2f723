package settingsfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoadRefusesMissingAndHugeFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	_, err := schema.Load(path)
	require.ErrorIs(t, err, os.ErrNotExist)

	write(t, path, strings.Repeat("#", maxFileBytes))
	_, err = schema.Load(path)
	require.NoError(t, err)

	write(t, path, strings.Repeat("#", maxFileBytes+1))
	_, err = schema.Load(path)
	require.ErrorContains(t, err, "limit of 256 KiB")
}

func TestEnumsAndRules(t *testing.T) {
	var mode string
	var least, most int
	keys := Table{
		Enum("mode", &mode, "a", []string{"a", "b"}, ""),
		Int("least", &least, 1, 1, 9, ""),
		Int("most", &most, 1, 1, 9, "").where(func() error {
			if most < least {
				return errors.New("must be at least least")
			}
			return nil
		}),
	}
	require.NoError(t, keys.decode("f", []byte("mode: b\nmost: 3\nleast: 2")))
	assert.Equal(t, "mode: b\nleast: 2\nmost: 3\n", string(keys.YAML()))
	require.EqualError(t, keys.decode("f", []byte("mode: c")), `f:1: mode: "c" is not a choice; allowed: one of a, b`)
	require.EqualError(t, keys.decode("f", []byte("\nmost: 3\nleast: 4")), "f:2: most: must be at least least")
}
