package settingsfile

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// Table is a list of keys. Sections are implied by their paths.
type Table []Key

// under moves the keys into a section.
func (t Table) under(section ...string) Table {
	for i := range t {
		t[i].Path = slices.Concat(section, t[i].Path)
	}
	return t
}

// index returns the position of the key at path, or -1.
func (t Table) index(path []string) int {
	return slices.IndexFunc(t, func(k Key) bool { return slices.Equal(k.Path, path) })
}

// children lists the names directly inside a section, where the empty path is the top level.
func (t Table) children(section []string) []string {
	var names []string
	for _, k := range t {
		if n := len(section); len(k.Path) > n && slices.Equal(k.Path[:n], section) && !slices.Contains(names, k.Path[n]) {
			names = append(names, k.Path[n])
		}
	}
	return names
}

// YAML writes every key with its value. It does not quote names, so they must be plain words.
func (t Table) YAML() []byte {
	var out bytes.Buffer
	var write func(section []string, indent string)
	write = func(section []string, indent string) {
		for _, name := range t.children(section) {
			path := join(section, name)
			if i := t.index(path); i >= 0 {
				fmt.Fprintf(&out, "%s%s: %s\n", indent, name, t[i].Get())
				continue
			}
			fmt.Fprintf(&out, "%s%s:\n", indent, name)
			write(path, indent+"  ")
		}
	}
	write(nil, "")
	return out.Bytes()
}

// changesSince describes each value that differs from that of old, which has the same keys.
func (t Table) changesSince(old Table) []string {
	var list []string
	for i, k := range t {
		if from, to := old[i].Get(), k.Get(); from != to {
			list = append(list, k.Name()+" from "+from+" to "+to)
		}
	}
	return list
}

func join(section []string, name string) []string { return append(slices.Clip(section), name) }

func dotted(path []string) string { return strings.Join(path, ".") }
