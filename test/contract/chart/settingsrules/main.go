// Command settingsrules prints the rules by which the chart checks its settings. `make generate` runs it.
//
// It learns them from the operator's own parser, and fails on a kind of setting that the chart cannot check.
package main

import (
	"fmt"
	"log"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast-operator/holdfast/internal/settings"
)

// rules is what config/chart/templates/_settings.tpl reads.
type rules struct {
	MaxBytes int `yaml:"maxBytes"`
	// Sections lists the names directly inside each section, where "" is the top level.
	Sections map[string][]string `yaml:"sections"`
	Keys     map[string]*rule    `yaml:"keys"`
}

type rule struct {
	Kind    string   `yaml:"kind"`
	Allowed string   `yaml:"allowed"`
	Default string   `yaml:"default,omitempty"`
	Least   string   `yaml:"least,omitempty"`
	Most    string   `yaml:"most,omitempty"`
	Choices []string `yaml:"choices,omitempty,flow"`
	// CappedBy names a setting that this one may exceed only with its default.
	CappedBy string `yaml:"cappedBy,omitempty"`
}

// kinds matches the column "Allowed" of docs/reference/settings.md.
var kinds = map[string]*regexp.Regexp{
	"boolean":  regexp.MustCompile(`^true or false$`),
	"number":   regexp.MustCompile(`^a whole number from (\d+) to (\d+)$`),
	"duration": regexp.MustCompile(`^a duration from (\S+) to (\S+)$`),
	"rate":     regexp.MustCompile(`^a rate from (\S+) to (\S+), or 0 for no limit$`),
	"choice":   regexp.MustCompile(`^one of (.+)$`),
	"url":      regexp.MustCompile(`^an https URL, or ""$`),
	"ca":       regexp.MustCompile(`^PEM certificates, system, or ""$`),
	"work":     regexp.MustCompile(`^a list of terminal, exec, ssh, port-forward, cpu and port:NUMBER, or none$`),
	"patterns": regexp.MustCompile(`^a list of user names, in which \* is any text, or \[\] for none$`),
}

func main() {
	log.SetFlags(0)
	text, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("# Generated from internal/settings by `make generate`. Do not edit.\n%s", text)
}

func generate() ([]byte, error) {
	var defaults yaml.Node
	if err := yaml.Unmarshal(settings.Default().YAML(), &defaults); err != nil {
		return nil, err
	}
	r := rules{Sections: map[string][]string{}, Keys: map[string]*rule{}}
	if err := r.addSection("", defaults.Content[0]); err != nil {
		return nil, err
	}
	r.findCaps()
	r.MaxBytes = sort.Search(1<<20, func(n int) bool { return parse(strings.Repeat("#", n+1)) != nil })
	return yaml.Marshal(r)
}

func (r *rules) addSection(section string, node *yaml.Node) (err error) {
	for pair := range slices.Chunk(node.Content, 2) {
		r.Sections[section] = append(r.Sections[section], pair[0].Value)
		name := strings.TrimPrefix(section+"."+pair[0].Value, ".")
		if pair[1].Kind == yaml.MappingNode {
			err = r.addSection(name, pair[1])
		} else {
			r.Keys[name], err = ruleOf(name, pair[1].Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ruleOf gives a setting a value that none takes, since the refusal says what is allowed.
func ruleOf(name, defaultValue string) (*rule, error) {
	_, allowed, _ := strings.Cut(fmt.Sprint(parse(file(map[string]string{name: "{}"}))), "; allowed: ")
	for kind, phrase := range kinds {
		match := phrase.FindStringSubmatch(allowed)
		if match == nil {
			continue
		}
		found := &rule{Kind: kind, Allowed: allowed}
		switch kind {
		case "number", "duration", "rate":
			found.Default, found.Least, found.Most = defaultValue, match[1], match[2]
		case "choice":
			found.Choices = strings.Split(match[1], ", ")
		}
		return found, nil
	}
	return nil, fmt.Errorf("%s allows %q, which the chart cannot check: add that kind here and to config/chart/templates/_settings.tpl", name, allowed)
}

// findCaps looks for settings whose greatest value is refused until another is raised too.
func (r *rules) findCaps() {
	for name, capped := range r.Keys {
		for _, other := range slices.Sorted(maps.Keys(r.Keys)) {
			if limit := r.Keys[other]; other != name && capped.Most != "" && limit.Kind == capped.Kind &&
				parse(file(map[string]string{name: capped.Most, other: limit.Least})) != nil &&
				parse(file(map[string]string{name: capped.Most, other: limit.Most})) == nil {
				capped.CappedBy = other
			}
		}
	}
}

func parse(text string) error {
	_, err := settings.Parse("settings", []byte(text))
	return err
}

// file writes values, which are keyed by dotted names, as nested YAML.
func file(values map[string]string) string {
	var entries []string
	sections := map[string]map[string]string{}
	for name, value := range values {
		section, rest, nested := strings.Cut(name, ".")
		if !nested {
			entries = append(entries, name+": "+value)
			continue
		}
		if sections[section] == nil {
			sections[section] = map[string]string{}
		}
		sections[section][rest] = value
	}
	for section, inside := range sections {
		entries = append(entries, section+": "+file(inside))
	}
	return "{" + strings.Join(entries, ", ") + "}"
}
