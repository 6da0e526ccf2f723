package settings

import (
	"strings"

	"github.com/holdfast-operator/holdfast/internal/settingsfile"
	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

// workKey takes a YAML list, or text with commas as the annotation has.
func workKey(name string, field *work.List, description string) settingsfile.Key {
	key := settingsfile.Scalar(name, field, work.Default, description, work.Allowed, work.Parse, func(l work.List) string { return string(l) })
	readText := key.Read
	key.Read = func(v yamlfile.Value) error {
		if !v.IsList() {
			return readText(v)
		}
		var items []string
		err := yamlfile.Words(&items, nil)(v)
		if err == nil {
			if *field, err = work.Parse(strings.Join(items, ",")); err != nil {
				return v.Errorf("%v; allowed: %s", err, work.Allowed)
			}
		}
		return err
	}
	return key
}
