package settings

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

const (
	maxFileBytes = 256 << 10
	maxProblems  = 50
)

// Load reads the file at path over the defaults. Its error lists every problem, one a line,
// each with the file, the line, the key and what is allowed.
func Load(path string) (Settings, error) {
	data, err := readFile(path)
	if err != nil {
		return Settings{}, err
	}
	return Parse(path, data)
}

// Parse is Load for content that is already in memory. Its errors give name as the file.
func Parse(name string, data []byte) (Settings, error) {
	if len(data) > maxFileBytes {
		return Settings{}, fmt.Errorf("%s: larger than the limit of %d KiB for a settings file", name, maxFileBytes>>10)
	}
	s := Default()
	if err := s.keys().decode(name, data); err != nil {
		return Settings{}, err
	}
	return s, nil
}

// readFile reads just enough of a huge file for Parse to refuse it.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading settings: %w", err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading settings: %w", err)
	}
	return data, nil
}

// decode sets the table's fields from a file's content.
func (t table) decode(file string, data []byte) error {
	d := decoder{keys: t, lines: map[string]int{}}
	documents, err := yamlfile.Documents(data)
	if len(documents) > 0 {
		d.section("", documents[0].Content[0], map[*yaml.Node]bool{})
	}
	if len(documents) > 1 {
		d.report(documents[1].Content[0].Line, "", "a second YAML document; allowed: one, so remove the --- above this line")
	}
	if err != nil {
		d.syntaxError(err)
	}
	if len(d.problems) == 0 {
		d.checkRules()
	} else if line, advice := pasteDamage(data, err != nil); advice != "" {
		d.report(line, "", advice)
	}
	return d.err(file)
}

type problem struct {
	line int // 0 when unknown
	text string
}

type decoder struct {
	keys     table
	lines    map[string]int // where each key or section was set
	problems []problem
}

func (d *decoder) report(line int, name, text string) {
	if name != "" {
		text = name + ": " + text
	}
	d.problems = append(d.problems, problem{line, text})
}

// section reads a mapping. Mappings merged in with "<<" come last and override nothing;
// visited stops those that refer to themselves or repeat.
func (d *decoder) section(section string, at *yaml.Node, visited map[*yaml.Node]bool) {
	node := resolve(at)
	if isNull(node) || visited[node] {
		return
	}
	visited[node] = true
	children := d.keys.children(section)
	if node.Kind != yaml.MappingNode {
		d.report(at.Line, section, fmt.Sprintf("found %s; allowed: a section with the keys %s",
			describe(node), strings.Join(children, ", ")))
		return
	}

	var merged []*yaml.Node
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		label, value, line := resolve(pair[0]), pair[1], pair[0].Line
		name := join(section, label.Value)
		isMerge := label.ShortTag() == "!!merge"
		switch first, repeated := seen[name]; {
		case label.Kind != yaml.ScalarNode:
			d.report(line, section, fmt.Sprintf("found %s as a key; allowed: %s", describe(label), strings.Join(children, ", ")))
			continue
		case !isMerge && !slices.Contains(children, label.Value):
			d.report(line, "", fmt.Sprintf("unknown key %s%s; allowed here: %s",
				quote(name), d.keys.hint(section, label.Value), strings.Join(children, ", ")))
			continue
		case repeated:
			d.report(line, name, fmt.Sprintf("duplicate key, first set on line %d; allowed: once", first))
		case isMerge && resolve(value).Kind == yaml.SequenceNode:
			merged = resolve(value).Content
		case isMerge:
			merged = []*yaml.Node{value}
		case d.lines[name] == 0:
			d.lines[name] = line
			d.entry(name, line, value)
		}
		if seen[name] == 0 {
			seen[name] = line
		}
	}
	for _, m := range merged {
		d.section(section, m, visited)
	}
}

func (d *decoder) entry(name string, line int, value *yaml.Node) {
	k, ok := d.keys.find(name)
	if !ok {
		d.section(name, value, map[*yaml.Node]bool{})
		return
	}
	// A key with no value is more often a template's missing variable than a wish for the default.
	if value = resolve(value); value.Kind != yaml.ScalarNode || isNull(value) {
		d.report(line, name, fmt.Sprintf("found %s; allowed: %s", describe(value), k.allowed))
	} else if err := k.set(strings.TrimSpace(value.Value)); err != nil {
		d.report(line, name, fmt.Sprintf("%v; allowed: %s", err, k.allowed))
	}
}

func (d *decoder) checkRules() {
	for _, k := range d.keys {
		if k.rule == nil {
			continue
		}
		if err := k.rule(); err != nil {
			d.report(d.lines[k.name], k.name, err.Error())
		}
	}
}

func (d *decoder) syntaxError(err error) {
	// The library gives the line only as part of its message.
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	var line int
	if _, err := fmt.Sscanf(text, "line %d:", &line); err == nil {
		_, text, _ = strings.Cut(text, ": ")
	}
	d.report(line, "", "not valid YAML: "+text)
}

func (d *decoder) err(file string) error {
	var errs []error
	for i, p := range d.problems {
		switch {
		case i == maxProblems:
			return errors.Join(append(errs, fmt.Errorf("%s: and %d more problems", file, len(d.problems)-i))...)
		case p.line == 0:
			errs = append(errs, fmt.Errorf("%s: %s", file, p.text))
		default:
			errs = append(errs, fmt.Errorf("%s:%d: %s", file, p.line, p.text))
		}
	}
	return errors.Join(errs...)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a section"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "no value"
	}
	return quote(node.Value)
}
