package trackerclient

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

// The errors here end up as text in a pod's condition, and `holdfast doctor` chooses its advice by their
// words. "cannot connect" and "timed out" point to the network. "answered", "did not answer the JSON we expect"
// and "is not a tracker" mean that something was reached.

// Unreached reports whether the text of an error says that some server gave no answer at all.
func Unreached(text string) bool {
	return strings.Contains(text, "cannot connect to ") || strings.Contains(text, " timed out: ")
}

// maxCause bounds what an error quotes. The watcher keeps the latest error of every pod.
const maxCause = 200

// StatusError is an answer other than 200.
type StatusError struct {
	URL  string
	Code int
	// Cause is the first line of the body, as short plain text. It may be empty.
	Cause string
}

func newStatusError(url string, response *http.Response) *StatusError {
	// The status stands even if the body cannot be read.
	line, _ := bufio.NewReader(io.LimitReader(response.Body, 2*maxCause)).ReadString('\n')
	return &StatusError{URL: url, Code: response.StatusCode, Cause: plaintext.Line(strings.TrimSpace(line), maxCause)}
}

func (e *StatusError) Error() string {
	if e.Cause == "" {
		return fmt.Sprintf("%s answered HTTP %d", e.URL, e.Code)
	}
	return fmt.Sprintf("%s answered HTTP %d: %s", e.URL, e.Code, e.Cause)
}

// notHTTP is what net/http says, in errors of no exported type, of a server that speaks another protocol.
var notHTTP = []string{"malformed ", "headers exceeded", "readLoopPeekFailLocked: %!w(<nil>)"}

// noAnswer explains why a request or the reading of its reply failed.
func noAnswer(ctx context.Context, url string, err error) error {
	text := err.Error()
	switch {
	case errors.Is(err, errPaced):
		return fmt.Errorf("%s %w", url, err)
	case errors.Is(ctx.Err(), context.Canceled):
		return fmt.Errorf("%s: %w", url, context.Cause(ctx))
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s timed out: %w", url, err)
	case slices.ContainsFunc(notHTTP, func(words string) bool { return strings.Contains(text, words) }):
		return wrongFormat(url, fmt.Errorf("its reply is not HTTP: %w", err))
	}
	return fmt.Errorf("cannot connect to %s: %s", url, plaintext.Line(text, maxCause))
}

// wrongFormat does not wrap err, which may hold as much of the reply as the decoder could not understand.
func wrongFormat(url string, err error) error {
	return fmt.Errorf("%s did not answer the JSON we expect: %s", url, plaintext.Line(err.Error(), maxCause))
}

func tooLarge(url string, limit int) error {
	return fmt.Errorf("%s answered more than %d bytes", url, limit)
}
