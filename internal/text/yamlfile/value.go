package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Value is a YAML node, with any alias followed, that knows where it was written.
type Value struct {
	node *yaml.Node
	// Key is the path to the value, such as "checks[0].name". It is empty for the whole document.
	Key  string
	Line int
}

func valueOf(node *yaml.Node, key string) Value {
	return Value{cmp.Or(node.Alias, node), key, node.Line}
}

// Errorf returns an error that says where v is.
func (v Value) Errorf(format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	if v.Key != "" {
		text = v.Key + ": " + text
	}
	return Faults{{v.Line, text}}
}

// Empty reports whether the key has no value.
func (v Value) Empty() bool { return v.node.Kind == yaml.ScalarNode && v.node.ShortTag() == "!!null" }

// IsList reports whether v is a list.
func (v Value) IsList() bool { return v.node.Kind == yaml.SequenceNode }

// Scalar returns the text of v as it was written, or false for a list or a mapping.
func (v Value) Scalar() (string, bool) { return v.node.Value, v.node.Kind == yaml.ScalarNode }

// String describes v for an error message.
func (v Value) String() string {
	switch {
	case v.node.Kind == yaml.MappingNode:
		return "a section"
	case v.IsList():
		return "a list"
	case v.Empty():
		return "no value"
	}
	return Quote(v.node.Value)
}

// Section reads a mapping that may have only the given keys, and calls read with each one that it has.
// For an unknown key, hint returns advice, or "".
func (v Value) Section(keys []string, hint func(unknown string) string, read func(key string, v Value) error) error {
	allowed := strings.Join(keys, ", ")
	return v.entries("a section with the keys "+allowed, func(name string, line int) (string, error) {
		path := strings.TrimPrefix(v.Key+".", ".") + name
		if slices.Contains(keys, name) {
			return path, nil
		}
		advice := hint(name)
		if advice != "" {
			advice = " (" + advice + ")"
		}
		return "", Faults{{line, fmt.Sprintf("unknown key %s%s; allowed here: %s", Quote(path), advice, allowed)}}
	}, read)
}

// entries calls read for each entry of a mapping whose name pathOf accepts. Mappings that are merged in
// with "<<" come last and override nothing. Each is read once, which ends a merge that refers to itself.
func (v Value) entries(want string, pathOf func(name string, line int) (string, error), read func(name string, v Value) error) error {
	var faults Faults
	visited, set := map[*yaml.Node]bool{}, map[string]bool{}
	var walk func(Value)
	walk = func(mapping Value) {
		if mapping.Empty() || visited[mapping.node] {
			return
		}
		visited[mapping.node] = true
		if mapping.node.Kind != yaml.MappingNode {
			faults.add(mapping.Errorf("found %s; allowed: %s", mapping, want))
			return
		}
		var merged []*yaml.Node
		firstLine := map[string]int{}
		for pair := range slices.Chunk(mapping.node.Content, 2) {
			label, value := valueOf(pair[0], v.Key), valueOf(pair[1], "")
			name, isText := label.Scalar()
			path, err := pathOf(name, label.Line)
			value.Key, value.Line = cmp.Or(path, v.Key), label.Line
			// Where any key is allowed, "<<" with a scalar is an entry like any other.
			isMerge := label.node.ShortTag() == "!!merge" && (err != nil || value.node.Kind != yaml.ScalarNode)
			switch {
			case !isText:
				faults.add(label.Errorf("found %s as a key; allowed: %s", label, want))
			case err != nil && !isMerge:
				faults.add(err)
			case firstLine[name] != 0:
				faults.add(value.Errorf("duplicate key, first set on line %d; allowed: once", firstLine[name]))
			case isMerge && value.IsList():
				merged = value.node.Content
			case isMerge:
				merged = pair[1:]
			case !set[name]:
				set[name] = true
				faults.add(read(name, value))
			}
			firstLine[name] = cmp.Or(firstLine[name], label.Line)
		}
		for _, node := range merged {
			walk(valueOf(node, v.Key))
		}
	}
	walk(v)
	return faults.orNil()
}
