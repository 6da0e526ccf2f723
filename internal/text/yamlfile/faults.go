package yamlfile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxFaults is how many faults an error lists.
const maxFaults = 50

// Fault is one mistake in a file. Line is 0 if it is not known.
type Fault struct {
	Line int
	Text string
}

// Faults is an error that lists the mistakes in a file, one a line.
type Faults []Fault

func (f Faults) Error() string { return f.list("line ", "") }

// In returns the faults as an error in which each line starts with FILE:LINE.
func (f Faults) In(file string) error { return errors.New(f.list(file+":", file+": ")) }

// list puts beforeNumber in front of each line number, and noNumber in front of a fault that has none.
func (f Faults) list(beforeNumber, noNumber string) string {
	var lines []string
	for _, fault := range f[:min(len(f), maxFaults)] {
		if fault.Line == 0 {
			lines = append(lines, noNumber+fault.Text)
		} else {
			lines = append(lines, fmt.Sprintf("%s%d: %s", beforeNumber, fault.Line, fault.Text))
		}
	}
	if len(f) > maxFaults {
		lines = append(lines, fmt.Sprintf("%sand %d more problems", noNumber, len(f)-maxFaults))
	}
	return strings.Join(lines, "\n")
}

func (f *Faults) add(err error) {
	if more, ok := errors.AsType[Faults](err); ok {
		*f = append(*f, more...)
	} else if err != nil {
		*f = append(*f, Fault{Text: err.Error()})
	}
}

func (f Faults) orNil() error {
	if len(f) == 0 {
		return nil
	}
	return f
}

// syntaxFault takes the line out of the library's message, which is the only place that has it.
func syntaxFault(err error) Fault {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	var line int
	if _, err := fmt.Sscanf(text, "line %d:", &line); err == nil {
		_, text, _ = strings.Cut(text, ": ")
	}
	return Fault{line, "not valid YAML: " + text}
}

// pasteDamage finds the first line that shows signs of having been copied from elsewhere, for which the
// parser's own complaint is obscure. Tabs count only after a syntax error, since JSON may be indented with them.
func pasteDamage(data []byte, syntaxError bool) Faults {
	line := 0
	for text := range strings.Lines(string(data)) {
		line++
		text, _, _ = strings.Cut(text, "#")
		switch trimmed := strings.TrimSpace(text); {
		case strings.HasPrefix(trimmed, "```"):
			return Faults{{line, "remove the Markdown fence"}}
		case strings.HasPrefix(trimmed, "//"):
			return Faults{{line, "start comments with #, not //"}}
		case strings.Contains(text, "\u00a0"):
			return Faults{{line, "replace the non-breaking space with a plain one"}}
		case syntaxError && strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
			return Faults{{line, "indent with spaces, not tabs"}}
		}
	}
	return nil
}

// Quote makes a user's text short and inert enough for a log line or an Event.
func Quote(text string) string {
	const limit = 60
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strconv.Quote(text)
}
