package yamlfile

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/text/spelling"
)

// Fields says how to read each key of a mapping.
type Fields map[string]Reader

// Read reads a mapping that has only these keys.
func (f Fields) Read(v Value) error {
	keys := slices.Sorted(maps.Keys(f))
	return v.Section(keys, func(unknown string) string {
		if meant := spelling.Closest(unknown, keys); meant != "" {
			return "did you mean " + meant + "?"
		}
		return ""
	}, func(key string, v Value) error { return f[key](v) })
}

// List reads each item of a list.
func List(read Reader) Reader {
	return func(v Value) error {
		if !v.IsList() && !v.Empty() {
			return v.Errorf("must be a list, such as [a, b]")
		}
		var faults Faults
		// Aliases can repeat a large, faulty item many times in a small file, so there is a limit.
		for i := 0; i < len(v.node.Content) && len(faults) < maxFaults; i++ {
			faults.add(read(valueOf(v.node.Content[i], fmt.Sprintf("%s[%d]", v.Key, i))))
		}
		return faults.orNil()
	}
}

// Text reads a scalar as it is written, so that 010 stays 010. A key with no value leaves into alone.
// check may be nil.
func Text(into *string, check func(string) error) Reader {
	return func(v Value) error {
		if v.Empty() {
			return nil
		}
		return v.text(into, check)
	}
}

func (v Value) text(into *string, check func(string) error) error {
	text, ok := v.Scalar()
	if !ok {
		return v.Errorf("must be text: put it in quotes")
	}
	if check != nil {
		if err := check(text); err != nil {
			return v.Errorf("%v", err)
		}
	}
	*into = text
	return nil
}

// Words appends a list's items, in which ~ and null are words like any other. check may be nil.
func Words(into *[]string, check func(string) error) Reader {
	return List(func(item Value) error {
		*into = append(*into, "")
		return item.text(&(*into)[len(*into)-1], check)
	})
}

// TextMap reads a mapping of any keys to text. A key with no value has the empty text.
func TextMap(into *map[string]string, checkKey, checkValue func(string) error) Reader {
	return func(v Value) error {
		*into = map[string]string{}
		return v.entries("a mapping of keys to values", func(key string, line int) (string, error) {
			if err := checkKey(key); err != nil {
				return "", Value{Key: v.Key, Line: line}.Errorf("%v", err)
			}
			return v.Key + "[" + Quote(key) + "]", nil
		}, func(key string, v Value) error {
			var text string
			err := Text(&text, checkValue)(v)
			(*into)[key] = text
			return err
		})
	}
}

// Duration reads a length of time.
func Duration(into *time.Duration, least time.Duration) Reader {
	return func(v Value) (err error) {
		if *into, err = duration.Parse(v.node.Value); err != nil {
			return v.Errorf("%v", err)
		} else if *into < least {
			return v.Errorf("must be at least %s", least)
		}
		return nil
	}
}

// Count reads a whole number from 1 to most, quoted or not.
func Count[T int | int32](into *T, most T) Reader {
	return func(v Value) error {
		n, err := WholeNumber(v.node.Value)
		if err != nil || n < 1 || n > int(most) {
			return v.Errorf("must be a whole number from 1 to %d", most)
		}
		*into = T(n)
		return nil
	}
}

// WholeNumber is strconv.Atoi, but also takes 8.0, since some JSON writers spell every number as a float.
func WholeNumber(text string) (int, error) {
	return strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(text), ".0"))
}
