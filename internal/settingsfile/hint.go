package settingsfile

import (
	"fmt"
	"slices"

	"github.com/holdfast-operator/holdfast/internal/text/spelling"
)

// hint guesses what an unknown name in a section was meant to be. It returns "" for no guess.
func (t Table) hint(section []string, name string) string {
	if len(section) == 0 && (name == "apiVersion" || name == "kind") {
		return "give the settings alone, not the ConfigMap that holds them"
	}
	full := dotted(join(section, name))
	for _, k := range t {
		for end := len(section) + 2; end <= len(k.Path); end++ {
			if dotted(k.Path[:end]) == full {
				return "nest the parts of the name instead of joining them with dots"
			}
		}
	}

	// A right name in the wrong place is usually a slip of indentation.
	for _, k := range t {
		if i := slices.Index(k.Path, name); i >= 0 {
			return fmt.Sprintf("did you mean %s?", dotted(k.Path[:i+1]))
		}
	}

	if meant := spelling.Closest(name, t.children(section)); meant != "" {
		return fmt.Sprintf("did you mean %s?", dotted(join(section, meant)))
	}
	return ""
}
