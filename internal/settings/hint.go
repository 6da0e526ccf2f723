package settings

import (
	"fmt"
	"slices"
	"strings"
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

	best, least := "", 3
	for _, child := range t.children(section) {
		if len(name) > 2*len(child) {
			continue
		}
		if n := editDistance(strings.ToLower(name), strings.ToLower(child)); n < least && n < len(name) {
			best, least = child, n
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(" (did you mean %s?)", join(section, best))
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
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
