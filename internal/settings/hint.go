package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-operator/holdfast/internal/text/spelling"
)

// hint guesses what an unknown name in a section was meant to be. It returns "" for no guess.
func (t table) hint(section, name string) string {
	if section == "" && (name == "apiVersion" || name == "kind") {
		return "give the settings alone, not the ConfigMap that holds them"
	}
	full := join(section, name)
	if _, ok := t.find(full); name != "" && (ok || len(t.children(full)) > 0) {
		return "nest the parts of the name instead of joining them with dots"
	}

	// A right name in the wrong place is usually a slip of indentation.
	for _, k := range t {
		parts := strings.Split(k.name, ".")
		if i := slices.Index(parts, name); i >= 0 {
			return fmt.Sprintf("did you mean %s?", strings.Join(parts[:i+1], "."))
		}
	}

	if meant := spelling.Closest(name, t.children(section)); meant != "" {
		return fmt.Sprintf("did you mean %s?", join(section, meant))
	}
	return ""
}
