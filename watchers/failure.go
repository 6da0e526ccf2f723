package watchers

import "regexp"

// quietFailures is how many failures pass between the events for an error that is new each time.
const quietFailures = 32

// failure is what is kept of a target while its probes fail.
type failure struct {
	err             error
	text, published string // of the latest error, and of the last one published
	count           int    // failures in a row, for backoff
	quiet           int    // failures to come before an error that does not repeat is published again
}

// isNews reports whether the latest error is worth an event, given the text of the one before. It is if it differs
// from the last one published and has repeated, or differs in more than IDs and none was published lately.
func (f *failure) isNews(previous string) bool {
	if f.text == f.published || f.text == previous {
		return f.text != f.published
	}
	latest := withoutIDs(f.text)
	return latest != withoutIDs(f.published) && (f.quiet == 0 || latest == withoutIDs(previous))
}

var wordWithDigit = regexp.MustCompile(`[\w-]*\d[\w-]*`)

// withoutIDs removes what may be a request's ID or a port. An HTTP status is too short for that.
func withoutIDs(text string) string {
	return wordWithDigit.ReplaceAllStringFunc(text, func(word string) string {
		if len(word) <= 3 {
			return word
		}
		return ""
	})
}
