package cli

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

// notRemoved lists, by the reason, the keys under holdfast.dev/ that an uninstall does not look for.
var notRemoved = map[string]string{
	"users write them": "protect tracker-name tracker-port release idle-timeout drain-deadline busy-probe max-hold " +
		"busy-when work notify hold-until hold-reason rollout-group rollout-paused rollout-max-unavailable " +
		"exempt first-heartbeat-timeout operation aggregate-to-operator",
	"they are on Machines, which stay in their sets": "machine-set template-hash round",
	"they are on snapshots, which stay":              "cluster mirror role summary source-deleted-at original reserved saved-for unused",
	"`holdfast state restore` writes them":           "restored-from restoring",
	"they are on an Eviction, or go with a budget":   "rollout ping recount",
	"they are tags of EC2 instances":                 "machine-uid machine-namespace machine-name",
	"it is the API version":                          "v1alpha1",
}

// keyInCode matches "holdfast.dev/x", the same under a longer domain, and Prefix + "x".
var keyInCode = regexp.MustCompile(`"([\w.-]*holdfast\.[\w.-]+/)([\w-]*)"|(?:hold\.|= )Prefix \+ "([\w-]+)"`)

// assertEveryKeyIsRemoved takes the keys from the source code, so that a new label, annotation, condition, taint or
// finalizer fails here until an uninstall is shown to remove it.
func assertEveryKeyIsRemoved(t *testing.T, before, after string) {
	excused := map[string]bool{hold.Prefix: true}
	for _, names := range notRemoved {
		for name := range strings.FieldsSeq(names) {
			excused[hold.Prefix+name] = true
		}
	}
	keys := keysInCode(t)
	for key := range excused {
		assert.Contains(t, keys, key, "notRemoved has a key that the code does not")
	}
	for key, file := range keys {
		if excused[key] {
			continue
		}
		whole := regexp.MustCompile(`[^.]` + regexp.QuoteMeta(key) + `[^\w-]`)
		if strings.HasSuffix(key, "/") {
			whole = regexp.MustCompile(regexp.QuoteMeta(key))
		}
		assert.True(t, whole.MatchString(before), "internal/%s has the key %s: put it on one of this test's leftovers, or in notRemoved", file, key)
		assert.False(t, whole.MatchString(after), "the uninstall left %s, which internal/%s writes", key, file)
	}
}

// keysInCode maps each key to a file that has it. The command line is left out: it writes only what users do.
func keysInCode(t *testing.T) map[string]string {
	internal, keys := os.DirFS("../../../internal"), map[string]string{}
	require.NoError(t, fs.WalkDir(internal, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.HasPrefix(path, "cli/") {
			return err
		}
		code, err := fs.ReadFile(internal, path)
		for _, match := range keyInCode.FindAllStringSubmatch(string(code), -1) {
			key := match[1] + match[2]
			if key == "" {
				key = hold.Prefix + match[3]
			}
			keys[key] = path
		}
		return err
	}))
	return keys
}
