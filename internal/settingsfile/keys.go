package settingsfile

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

// Key is one setting, bound to its field.
type Key struct {
	// Path has the key's sections and then its own name. A part may hold any text, dots included.
	Path        []string
	Description string
	// Allowed completes "allowed: ...".
	Allowed string
	// Reset gives the field its default.
	Reset func()
	Read  yamlfile.Reader
	// Get writes the field so that Read takes it back. Two values are the same if they are written alike.
	Get func() string

	rule func() error // optional; see where
}

// Name is the dotted path, such as "watchers.tty.interval".
func (k Key) Name() string { return dotted(k.Path) }

// where adds a rule that relates this key to others. It runs once all values are read and valid.
func (k Key) where(rule func() error) Key {
	k.rule = rule
	return k
}

// Scalar is a key whose value is one piece of text. Here and in the other constructors, name is dotted.
func Scalar[T any](name string, field *T, def T, description, allowed string,
	parse func(string) (T, error), format func(T) string,
) Key {
	return Key{
		Path:        strings.Split(name, "."),
		Description: description,
		Allowed:     allowed,
		Reset:       func() { *field = def },
		Get:         func() string { return format(*field) },
		Read: func(v yamlfile.Value) error {
			// A key with no value is more often a template's missing variable than a wish for the default.
			text, ok := v.Scalar()
			if !ok || v.Empty() {
				return v.Errorf("found %s; allowed: %s", v, allowed)
			}
			parsed, err := parse(strings.TrimSpace(text))
			if err != nil {
				return v.Errorf("%v; allowed: %s", err, allowed)
			}
			*field = parsed
			return nil
		},
	}
}

// Bool is a key that is true or false.
func Bool(name string, field *bool, def bool, description string) Key {
	return Scalar(name, field, def, description, "true or false", func(text string) (bool, error) {
		// Kubernetes manifests take the YAML 1.1 words too, so people expect them here.
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, fmt.Errorf("%s is not a boolean", yamlfile.Quote(text))
	}, strconv.FormatBool)
}

// Int is a whole number from least to most.
func Int(name string, field *int, def, least, most int, description string) Key {
	allowed := fmt.Sprintf("a whole number from %d to %d", least, most)
	return Scalar(name, field, def, description, allowed, func(text string) (int, error) {
		n, err := yamlfile.WholeNumber(text)
		if errors.Is(err, strconv.ErrSyntax) {
			return 0, fmt.Errorf("%s is not a whole number", yamlfile.Quote(text))
		}
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%s is out of range", yamlfile.Quote(text))
		}
		if strings.HasPrefix(text, "0") && n != 0 {
			return 0, errOctal(text)
		}
		return n, nil
	}, strconv.Itoa)
}

// errOctal refuses a leading zero, because some YAML readers take 010 for eight and others for ten.
func errOctal(text string) error {
	return fmt.Errorf("%s could be octal or decimal: drop the leading zero", yamlfile.Quote(text))
}

// Duration is a length of time from least to most.
func Duration(name string, field *time.Duration, def, least, most time.Duration, description string) Key {
	allowed := fmt.Sprintf("a duration from %s to %s", duration.Format(least), duration.Format(most))
	return Scalar(name, field, def, description, allowed, func(text string) (time.Duration, error) {
		d, err := duration.Parse(text)
		if err == nil && (d < least || d > most) {
			err = fmt.Errorf("%s is out of range", yamlfile.Quote(text))
		}
		return d, err
	}, duration.Format)
}

// Capped is a duration that must not be set above another key. Its default may be, so that
// lowering only the limit is a valid edit; the reader applies the lower of the two.
func Capped(name string, field *time.Duration, def time.Duration, limitName string, limit *time.Duration, description string) Key {
	return Duration(name, field, def, time.Second, 30*duration.Day, description).where(func() error {
		if *field > *limit && *field != def {
			return fmt.Errorf("%s is above %s, which is %s", duration.Format(*field), limitName, duration.Format(*limit))
		}
		return nil
	})
}

// URL is empty by default. Its value is written quoted, so that it reads back.
func URL(name string, field *string, description string) Key {
	return Scalar(name, field, "", description, `an https URL, or ""`, func(text string) (string, error) {
		if u, err := url.Parse(text); text != "" && (err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil) {
			return "", errors.New("it is not an https URL without a password")
		}
		return text, nil
	}, strconv.Quote)
}

// Enum is one of choices, in any case.
func Enum[T ~string](name string, field *T, def T, choices []T, description string) Key {
	words := make([]string, len(choices))
	for i, c := range choices {
		words[i] = string(c)
	}
	return Scalar(name, field, def, description, "one of "+strings.Join(words, ", "), func(text string) (T, error) {
		// Kubernetes capitalises its own choices, so people do here.
		i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, text) })
		if i < 0 {
			return "", fmt.Errorf("%s is not a choice", yamlfile.Quote(text))
		}
		return choices[i], nil
	}, func(v T) string { return string(v) })
}
