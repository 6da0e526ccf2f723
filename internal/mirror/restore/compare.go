package restore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

const (
	maxDifferences = 20
	maxShownRunes  = 120
)

// Difference is one value that differs, as shortened JSON. A side on which it is absent is empty.
type Difference struct {
	Path   string `json:"path"`
	Live   string `json:"live,omitempty"`
	Stored string `json:"stored,omitempty"`
}

// compare records where two values differ.
func (c *Change) compare(path string, live, stored any, secret bool) {
	liveMap, liveIsMap := live.(map[string]any)
	storedMap, storedIsMap := stored.(map[string]any)
	switch {
	case (liveIsMap || live == nil) && (storedIsMap || stored == nil) && len(liveMap)+len(storedMap) > 0:
		for _, key := range slices.Sorted(maps.Keys(sets.KeySet(liveMap).Union(sets.KeySet(storedMap)))) {
			c.compare(path+"."+key, liveMap[key], storedMap[key], secret)
		}
	case same(live, stored):
	case len(c.Differences) == maxDifferences:
		c.More++
	default:
		hide := secret && path != ".type" && path != ".immutable"
		c.Differences = append(c.Differences, Difference{path, show(live, hide), show(stored, hide)})
	}
}

func show(value any, hide bool) string {
	switch {
	case value == nil:
		return ""
	case hide:
		return "(hidden)"
	}
	text := string(encode(value))
	if short := fmt.Sprintf("%.*s", maxShownRunes, text); short != text {
		return fmt.Sprintf("%s... (%d bytes)", short, len(text))
	}
	return text
}

func encode(value any) []byte {
	data, _ := json.Marshal(value) // It was decoded from JSON.
	return data
}

// same compares as JSON, in which 1.0 is 1 and integers of any size stay apart.
func same(a, b any) bool { return bytes.Equal(encode(a), encode(b)) }

// contains reports whether have is want, with any number of keys added to its maps.
func contains(have, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		have, _ := have.(map[string]any)
		for key, value := range want {
			if !contains(have[key], value) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		return slices.EqualFunc(have, want, contains)
	}
	return same(have, want) || (have == nil && snapshot.Empty(want))
}
