package agent

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// value is a YAML node that knows its key. The library's own strict mode names Go types in its errors, not keys.
type value struct {
	*yaml.Node
	key string
}

// fields says how to read each key of a mapping.
type fields map[string]func(value) error

func (v value) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s: %w", v.Line, cmp.Or(v.key, "top level"), fmt.Errorf(format, args...))
}

func (v value) empty() bool { return v.ShortTag() == "!!null" }

func child(node *yaml.Node, key string) value { return value{cmp.Or(node.Alias, node), key} }

func (v value) mapping(known fields) error {
	if v.Kind != yaml.MappingNode && !v.empty() {
		return v.errorf("must be a mapping of keys to values")
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(v.Content, 2) {
		name := pair[0].Value
		read, ok := known[name]
		if !ok {
			return value{pair[0], v.key}.errorf("unknown key %.70q; the keys here are %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		key := strings.TrimPrefix(v.key+"."+name, ".")
		if seen[name] {
			return value{pair[0], key}.errorf("is given twice")
		}
		seen[name] = true
		if err := read(child(pair[1], key)); err != nil {
			return err
		}
	}
	return nil
}

func (v value) list(read func(value) error) error {
	if v.Kind != yaml.SequenceNode && !v.empty() {
		return v.errorf("must be a list")
	}
	for i, item := range v.Content {
		if err := read(child(item, fmt.Sprintf("%s[%d]", v.key, i))); err != nil {
			return err
		}
	}
	return nil
}

// text, like the readers below, sees an empty Value for a list or mapping, and so refuses it.
func text(into *string, check func(string) error) func(value) error {
	return func(v value) error {
		if err := check(v.Value); err != nil {
			return v.errorf("%w", err)
		}
		*into = v.Value
		return nil
	}
}

func duration(into *time.Duration, least time.Duration) func(value) error {
	return func(v value) (err error) {
		if *into, err = parseDuration(v.Value); err != nil {
			return v.errorf("%.70q is not a duration: write a number and a unit (ms, s, m, h or d), such as 30s", v.Value)
		} else if *into < least {
			return v.errorf("must be at least %s", least)
		}
		return nil
	}
}

func count(into *int) func(value) error {
	return func(v value) (err error) {
		if *into, err = strconv.Atoi(v.Value); err != nil || *into < 1 || *into > 1000 {
			return v.errorf("must be a whole number from 1 to 1000")
		}
		return nil
	}
}

func command(into *[]string) func(value) error {
	return func(v value) error {
		if v.Kind != yaml.SequenceNode || len(v.Content) == 0 || child(v.Content[0], "").Value == "" {
			return v.errorf(`must be a list of a program and its arguments, such as [sh, -c, "test -e /run/ready"]`)
		}
		return v.list(func(word value) error {
			if word.Kind != yaml.ScalarNode {
				return word.errorf("must be text: put it in quotes")
			}
			*into = append(*into, word.Value)
			return nil
		})
	}
}

var withDays = regexp.MustCompile(`^(\d{1,3})d(\d.*)?$`)

// parseDuration reads what a v1alpha1.Duration may hold. Package settings does too, but would bring
// Prometheus into the agent.
func parseDuration(text string) (time.Duration, error) {
	if m := withDays.FindStringSubmatch(text); m != nil {
		days, _ := strconv.Atoi(m[1])
		text = strconv.Itoa(24*days) + "h" + m[2]
	}
	return time.ParseDuration(text)
}
