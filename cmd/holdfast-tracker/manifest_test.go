package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The node of `make e2e` has neither AppArmor nor SELinux, so it would not miss these.
func TestTheNodeTrackerIsExemptFromDefaultConfinement(t *testing.T) {
	manifest, err := os.ReadFile("../../config/node-tracker/daemonset.yaml")
	require.NoError(t, err)
	assert.Regexp(t, `\n +appArmorProfile:\n +type: Unconfined\n`, string(manifest))
	assert.Regexp(t, `\n +seLinuxOptions:\n +type: spc_t\n`, string(manifest))
}
