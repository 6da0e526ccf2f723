package settings

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/holdfast-operator/holdfast/internal/settingsfile"
	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

// Patterns is a list of names in which * stands for any text. It has one on each line, which keeps
// Settings comparable.
type Patterns string

// Match reports whether any pattern covers the whole of name.
func (p Patterns) Match(name string) bool {
	// To path.Match, a slash is a separator and these others are syntax. In a user's name, all are plain text.
	plain := strings.NewReplacer("/", "\x00", `\`, "\x01", "[", "\x02", "?", "\x03")
	return slices.ContainsFunc(p.list(), func(pattern string) bool {
		matched, _ := path.Match(plain.Replace(pattern), plain.Replace(name))
		return matched
	})
}

func (p Patterns) list() []string {
	return strings.FieldsFunc(string(p), func(r rune) bool { return r == '\n' })
}

func patternsKey(name string, field *Patterns, def []string, description string) settingsfile.Key {
	const allowed = "a list of user names, in which * is any text"
	set := func(patterns []string) { *field = Patterns(strings.Join(patterns, "\n")) }
	return settingsfile.Key{
		Path: strings.Split(name, "."), Description: description, Allowed: allowed,
		Reset: func() { set(def) },
		Get: func() string {
			quoted := field.list()
			for i, pattern := range quoted {
				quoted[i] = strconv.Quote(pattern)
			}
			return "[" + strings.Join(quoted, ", ") + "]"
		},
		Read: func(v yamlfile.Value) error {
			if !v.IsList() {
				return v.Errorf("found %s; allowed: %s, or [] for none", v, allowed)
			}
			var patterns []string
			err := yamlfile.Words(&patterns, checkPattern)(v)
			set(patterns)
			return err
		},
	}
}

func checkPattern(pattern string) error {
	switch {
	case strings.TrimSpace(pattern) == "" || strings.ContainsFunc(pattern, unicode.IsControl):
		return errors.New("must be a user name on one line")
	case strings.Trim(pattern, "*") == "":
		return errors.New("matches every user, so no drain would ever get a deadline")
	}
	return nil
}
