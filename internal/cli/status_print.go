package cli

import (
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
)

type itemList struct {
	Kind  string `json:"kind"`
	Items []any  `json:"items"`
	// Stale is set if the operator is down.
	Stale bool `json:"stale,omitempty"`
}

// goneItem is what a watch prints for an object that was deleted, or that no longer matches.
type goneItem struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	State     string `json:"state"`
}

// changes returns the entries that are new or differ, and then one for each that has gone.
func changes(before, now []entry) []entry {
	previous := map[entryKey]any{}
	for _, e := range before {
		previous[e.key()] = e.item
	}
	var changed []entry
	for _, e := range now {
		k := e.key()
		if !reflect.DeepEqual(previous[k], e.item) {
			changed = append(changed, e)
		}
		delete(previous, k)
	}
	for _, e := range before {
		if previous[e.key()] == nil {
			continue
		}
		gone := goneItem{Kind: e.kind.gvk.Kind, Namespace: e.namespace, Name: e.name, State: "Gone"}
		e.item, e.cells = gone, func(time.Time) []string {
			cells := make([]string, len(e.kind.columns)+len(e.kind.wideColumns))
			cells[0] = gone.State
			return cells
		}
		changed = append(changed, e)
	}
	return changed
}

// rowPrinter prints entries as they come, and starts a table whenever the kind changes.
type rowPrinter struct {
	out                      io.Writer
	format                   output.Format
	noHeaders, allNamespaces bool
	// qualify writes names as KIND/NAME.
	qualify bool

	current *kind
	table   output.Table
}

func (p *rowPrinter) print(entries []entry, now time.Time) error {
	for _, e := range entries {
		var err error
		switch {
		case p.format.Structured():
			err = p.format.Print(p.out, e.item)
		case p.format.String() == output.Name:
			output.Linef(p.out, "%s", e.qualifiedName())
		default:
			err = p.addRow(e, now)
		}
		if err != nil {
			return err
		}
	}
	if p.current == nil {
		return nil
	}
	return p.table.Flush()
}

func (e entry) qualifiedName() string {
	if e.kind.mixed {
		return e.name
	}
	return e.kind.String() + "/" + e.name
}

func (p *rowPrinter) addRow(e entry, now time.Time) error {
	columns := e.kind.columns
	if p.format.String() == output.Wide {
		columns = slices.Concat(columns, e.kind.wideColumns)
	}
	add := func(namespace, name string, cells []string) {
		lead := []string{name}
		if p.allNamespaces && !e.kind.clusterScoped {
			lead = []string{namespace, name}
		}
		p.table.Row(append(lead, cells[:len(columns)]...)...)
	}
	if e.kind != p.current {
		if p.current != nil {
			if err := p.table.Flush(); err != nil {
				return err
			}
			if !p.noHeaders {
				output.Linef(p.out, "")
			}
		}
		p.current, p.table = e.kind, output.NewTable(p.out)
		if !p.noHeaders {
			add("NAMESPACE", "NAME", columns)
		}
	}
	name := e.name
	if p.qualify {
		name = e.qualifiedName()
	}
	add(e.namespace, name, e.cells(now))
	return nil
}
