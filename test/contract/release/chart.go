package release

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
)

// settingsRules is the file that the chart checks its `settings` value against while it renders.
type settingsRules struct {
	Sections map[string][]string
	Keys     map[string]struct {
		Kind    string
		Choices []string
	}
}

// schemaTypes describes a kind of setting as a schema would, so that the two can be compared.
var schemaTypes = map[string]string{
	"boolean": "boolean", "number": "integer", "duration": "string", "url": "string", "ca": "string", "choice": "enum", "patterns": "array",
	"rate": "number|string",
}

func (s Surface) addChart(root string) error {
	chart := filepath.Join(root, "config", "chart")
	values, err := readYAML[schema](filepath.Join(chart, "values.schema.json"))
	if err != nil {
		return err
	}
	if err := s.addSchema("chart values", &values, values.Definitions); err != nil {
		return err
	}
	// A release without this file has its settings in the schema.
	rules, err := readYAML[settingsRules](filepath.Join(chart, "files", "generated", "settings.yaml"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.addSettingsRules(rules)
	return nil
}

func (s Surface) addSettingsRules(rules settingsRules) {
	const prefix = "chart values.settings."
	for section := range rules.Sections {
		s[strings.TrimSuffix(prefix+section, ".")] = "object"
	}
	for key, rule := range rules.Keys {
		s[prefix+key] = schemaTypes[rule.Kind]
		for _, choice := range rule.Choices {
			s[prefix+key+" accepts "+choice] = ""
		}
	}
}
