// Package yamlfile reads the YAML files of the agent and the providers strictly, with errors that give
// the line and key. The library's own strict mode names Go types instead, and drops an empty list item.
// It stops at the first fault. The operator's settings, which list every fault, share only Documents.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

// Value is a YAML node that knows its key.
type Value struct {
	node *yaml.Node
	key  string
}

// Reader takes in one value.
type Reader func(Value) error

// Fields says how to read each key of a mapping.
type Fields map[string]Reader

// Read reads a file's one document. Empty documents do not count, so a file may be empty or end in "---".
func Read(data []byte, known Fields) error {
	err := readDocument(data, known)
	// It comes with text from a web page, cannot be seen, and is reported as some other fault on a later line.
	if before, _, found := bytes.Cut(data, []byte("\u00a0")); err != nil && found {
		return fmt.Errorf("%w; line %d has a no-break space, which YAML does not take for a space", err, 1+bytes.Count(before, []byte("\n")))
	}
	return err
}

func readDocument(data []byte, known Fields) error {
	documents, err := Documents(data)
	switch {
	case len(documents) > 1:
		return fmt.Errorf("line %d: the file must hold one YAML document", documents[1].Line)
	case err != nil || len(documents) == 0:
		return err
	}
	return child(documents[0].Content[0], "").Mapping(known)
}

// Documents returns the documents that have content, up to any syntax error. Each has one child.
func Documents(data []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, err
		}
		if len(document.Content) > 0 && !child(document.Content[0], "").Empty() {
			documents = append(documents, &document)
		}
	}
}

func child(node *yaml.Node, key string) Value { return Value{cmp.Or(node.Alias, node), key} }

// Errorf returns an error that says where v is.
func (v Value) Errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s: %w", v.node.Line, cmp.Or(v.key, "top level"), fmt.Errorf(format, args...))
}

// Empty reports whether the key has no value.
func (v Value) Empty() bool { return v.node.ShortTag() == "!!null" }

// IsList reports whether v is a list.
func (v Value) IsList() bool { return v.node.Kind == yaml.SequenceNode }

// Mapping reads a mapping that has only known keys.
func (v Value) Mapping(known Fields) error {
	return v.entries(func(name Value) (Reader, string, error) {
		if read, found := known[name.node.Value]; found {
			return read, strings.TrimPrefix(v.key+"."+name.node.Value, "."), nil
		}
		return nil, "", name.Errorf("unknown key %.70q; the keys here are %s", name.node.Value, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	})
}

// entries reads each value of a mapping with the reader, and under the key, that its name gets.
func (v Value) entries(choose func(name Value) (read Reader, key string, err error)) error {
	if v.node.Kind != yaml.MappingNode && !v.Empty() {
		return v.Errorf("must be a mapping of keys to values")
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		name := child(pair[0], v.key)
		read, key, err := choose(name)
		if err != nil {
			return err
		}
		if seen[name.node.Value] {
			return Value{pair[0], key}.Errorf("is given twice")
		}
		seen[name.node.Value] = true
		if err := read(child(pair[1], key)); err != nil {
			return err
		}
	}
	return nil
}

// List reads each item of a list.
func List(read Reader) Reader {
	return func(v Value) error {
		if !v.IsList() && !v.Empty() {
			return v.Errorf("must be a list, such as [a, b]")
		}
		for i, item := range v.node.Content {
			if err := read(child(item, fmt.Sprintf("%s[%d]", v.key, i))); err != nil {
				return err
			}
		}
		return nil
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
	if v.node.Kind != yaml.ScalarNode {
		return v.Errorf("must be text: put it in quotes")
	}
	if check != nil {
		if err := check(v.node.Value); err != nil {
			return v.Errorf("%w", err)
		}
	}
	*into = v.node.Value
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
		return v.entries(func(name Value) (Reader, string, error) {
			var key, value string
			err := name.text(&key, checkKey)
			return func(v Value) error {
				err := Text(&value, checkValue)(v)
				(*into)[key] = value
				return err
			}, fmt.Sprintf("%s[%.70q]", v.key, key), err
		})
	}
}

// Duration reads a length of time.
func Duration(into *time.Duration, least time.Duration) Reader {
	return func(v Value) (err error) {
		if *into, err = duration.Parse(v.node.Value); err != nil {
			return v.Errorf("%w", err)
		} else if *into < least {
			return v.Errorf("must be at least %s", least)
		}
		return nil
	}
}

// Count reads a whole number from 1 to most, quoted or not.
func Count[T int | int32](into *T, most T) Reader {
	return func(v Value) error {
		n, err := strconv.Atoi(v.node.Value)
		if err != nil || n < 1 || n > int(most) {
			return v.Errorf("must be a whole number from 1 to %d", most)
		}
		*into = T(n)
		return nil
	}
}
