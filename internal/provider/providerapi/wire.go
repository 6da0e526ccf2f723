package providerapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strings"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/text/textfile"
)

// Limits of size, in bytes. Those of an instance's fields are what a Machine's status can hold.
const (
	maxRequest    = 1 << 20
	maxReply      = 8 << 20
	maxMessage    = 512
	maxToken      = 4096
	maxPageToken  = 4096
	maxID         = 256
	maxProviderID = 512
	maxAddress    = 256
	maxName       = 253
)

// maxAddresses is how many addresses an Instance may have.
const maxAddresses = 16

var statuses = map[Code]int{
	CodeInvalid:      http.StatusBadRequest,
	CodeUnauthorized: http.StatusUnauthorized,
	CodeForbidden:    http.StatusForbidden,
	CodeNotFound:     http.StatusNotFound,
	CodeThrottled:    http.StatusTooManyRequests,
	CodeInternal:     http.StatusInternalServerError,
	CodeNoCapacity:   http.StatusServiceUnavailable,
}

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

var keyPattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)

// ValidKey reports whether s can be a cluster or a Machine's UID. Such a string is safe as a file name,
// in a URL and in a cloud's filter.
func ValidKey(s string) bool { return keyPattern.MatchString(s) }

func checkKey(what, s string) error {
	if !ValidKey(s) {
		return Errorf(CodeInvalid, "the %s must be 1 to 63 lower-case letters, digits and inner hyphens", what)
	}
	return nil
}

// ParseToken returns the bearer token in the content of a file or Secret, without a byte-order mark or
// the space around it. An error does not quote it.
func ParseToken(content []byte) (string, error) {
	switch token := strings.TrimSpace(string(textfile.Decode(content))); {
	case token == "":
		return "", errors.New("the token is empty")
	case len(token) > maxToken:
		return "", fmt.Errorf("the token is longer than %d bytes", maxToken)
	case !plaintext.VisibleASCII(token):
		return "", errors.New("the token must be one line of printable ASCII with no spaces")
	default:
		return token, nil
	}
}

func checkText(field, s string, limit int) error {
	if plaintext.Line(s, limit) != s {
		return fmt.Errorf("%s must be one printable line of at most %d bytes", field, limit)
	}
	return nil
}

func (m Machine) check() error {
	if !ValidKey(m.UID) {
		return errors.New("machine.uid is missing or malformed")
	}
	return cmp.Or(checkText("machine.namespace", m.Namespace, maxName), checkText("machine.name", m.Name, maxName))
}

func (i Instance) check() error {
	switch i.State {
	case StatePending, StateRunning, StateStopped, StateTerminating, StateTerminated:
	default:
		return fmt.Errorf("the state %q is not known", plaintext.Line(string(i.State), 32))
	}
	if i.ID == "" {
		return errors.New("id is missing")
	}
	if len(i.Addresses) > maxAddresses {
		return fmt.Errorf("it has more than %d addresses", maxAddresses)
	}
	for _, address := range i.Addresses {
		if err := checkText("an address", address, maxAddress); err != nil {
			return err
		}
	}
	return cmp.Or(checkText("id", i.ID, maxID), checkText("providerID", i.ProviderID, maxProviderID), i.Machine.check())
}

// scrub makes a message fit for a condition. Secrets are removed after the characters that could
// disguise them, and before the cut that could leave half of one.
func scrub(message string, secrets ...string) string {
	message = plaintext.Line(message, len(message))
	for _, secret := range secrets {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "[redacted]")
		}
	}
	return plaintext.Line(message, maxMessage)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}
