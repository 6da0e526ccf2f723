// Package settingsfile reads a file of settings strictly, and follows edits to it. It serves both the
// operator's settings and the library's Tuner, so it has no settings or metrics of its own.
package settingsfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

const maxFileBytes = 256 << 10

// Schema lists the keys of a file, bound to the fields of a T. It gives the same keys for every T.
type Schema[T any] func(*T) Table

// Default returns the settings that apply when there is no file.
func (keys Schema[T]) Default() T {
	var settings T
	for _, k := range keys(&settings) {
		k.Reset()
	}
	return settings
}

// Load reads the file at path over the defaults. Its error lists every problem, one a line,
// each with the file, the line, the key and what is allowed.
func (keys Schema[T]) Load(path string) (none T, err error) {
	data, err := readFile(path)
	if err != nil {
		return none, err
	}
	return keys.Parse(path, data)
}

// Parse is Load for content that is already in memory. Its errors give name as the file.
func (keys Schema[T]) Parse(name string, data []byte) (none T, err error) {
	if len(data) > maxFileBytes {
		return none, fmt.Errorf("%s: larger than the limit of %d KiB for a settings file", name, maxFileBytes>>10)
	}
	settings := keys.Default()
	if err := keys(&settings).decode(name, data); err != nil {
		return none, err
	}
	return settings, nil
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
func (t Table) decode(file string, data []byte) error {
	lines := make([]int, len(t)) // where each key was set
	err := yamlfile.Read(data, func(v yamlfile.Value) error { return t.read(nil, v, lines) })
	faults, _ := errors.AsType[yamlfile.Faults](err)
	for i, k := range t {
		if err == nil && k.rule != nil {
			if broken := k.rule(); broken != nil {
				faults = append(faults, yamlfile.Fault{Line: lines[i], Text: k.Name() + ": " + broken.Error()})
			}
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return faults.In(file)
}

// read takes in one setting, or a section of them. Keys that share a path all get its value.
func (t Table) read(path []string, v yamlfile.Value, lines []int) error {
	if t.index(path) < 0 {
		return v.Section(t.children(path),
			func(unknown string) string { return t.hint(path, unknown) },
			func(name string, v yamlfile.Value) error { return t.read(join(path, name), v, lines) })
	}
	for i, k := range t {
		if slices.Equal(k.Path, path) {
			lines[i] = v.Line
			if err := k.Read(v); err != nil {
				return err
			}
		}
	}
	return nil
}
