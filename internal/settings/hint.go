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
		return " (give the settings alone, not the ConfigMap that holds them)"
	}
	full := join(section, name)
	if _, ok := t.find(full); name != "" && (ok || len(t.children(full)) > 0) {
		return " (nest the parts of the name instead of joining them with dots)"
	}

	// A right name in the wrong place is usually a slip of indentation.
	for _, k := range t {
		parts := strings.Split(k.name, ".")
		if i := slices.Index(parts, name); i >= 0 {
			return fmt.Sprintf(" (did you mean %s?)", strings.Join(parts[:i+1], "."))
		}
	}

	if meant := spelling.Closest(name, t.children(section)); meant != "" {
		return fmt.Sprintf(" (did you mean %s?)", join(section, meant))
	}
	return ""
}

// pasteDamage finds the first line with a mark of copying from elsewhere, for which the parser's
// own complaint is obscure. Tabs count only after a syntax error, since JSON may be indented with them.
func pasteDamage(data []byte, syntaxError bool) (line int, advice string) {
	for text := range strings.Lines(string(data)) {
		line++
		text, _, _ = strings.Cut(text, "#")
		switch trimmed := strings.TrimSpace(text); {
		case strings.HasPrefix(trimmed, "```"):
			return line, "remove the Markdown fence"
		case strings.HasPrefix(trimmed, "//"):
			return line, "start comments with #, not //"
		case strings.Contains(text, "\u00a0"):
			return line, "replace the non-breaking space with a plain one"
		case syntaxError && strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
			return line, "indent with spaces, not tabs"
		}
	}
	return 0, ""
}
