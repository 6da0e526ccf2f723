// Package plaintext makes text from pods and users safe to show on a terminal, in a log or in an Event.
package plaintext

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const ellipsis = "..."

// Line returns s as one line of printable characters, at most limit bytes long. Line breaks and tabs
// become spaces; escapes, direction overrides and invalid UTF-8 are dropped. A cut ends in "...".
func Line(s string, limit int) string {
	long := len(s) > limit
	if !long && VisibleASCII(s) {
		return s
	}
	s = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case r == utf8.RuneError || !unicode.IsPrint(r):
			return -1
		}
		return r
	}, s)
	if len(s) <= limit {
		if long {
			return strings.Clone(s) // What is left would otherwise keep a buffer of the original size alive.
		}
		return s
	}
	cut := max(limit-len(ellipsis), 0)
	for !utf8.RuneStart(s[cut]) {
		cut--
	}
	return (s[:cut] + ellipsis)[:min(cut+len(ellipsis), limit)]
}

// VisibleASCII reports whether s has nothing but printable ASCII other than the space.
func VisibleASCII(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}
