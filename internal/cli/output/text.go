// Package output prints tables, text, JSON and YAML. All of them drop the characters with which
// text from a cluster could control a terminal.
package output

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const maxLineBytes = 4096

// Clean makes s one printable line.
func Clean(s string) string { return plaintext.Line(s, maxLineBytes) }

// Linef prints exactly one line, whatever the arguments hold.
func Linef(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, Clean(fmt.Sprintf(format, args...)))
}

// Age is the time from t to now as kubectl shows it, or "" for the zero time.
func Age(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(now.Sub(t), 0))
}

// Relative is "in 5m" or "5m ago", or "" for the zero time.
func Relative(t, now time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case t.After(now):
		return "in " + Age(now, t)
	}
	return Age(t, now) + " ago"
}

// Count is "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Command joins words into a line that a POSIX shell splits into the same words.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
