package output

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/printers"
)

// The values of --output. JSONPath is followed by its template.
const (
	JSON     = "json"
	YAML     = "yaml"
	JSONPath = "jsonpath="
	Wide     = "wide"
	Name     = "name"
)

// Format is the --output flag. Its zero value is the form meant for people.
type Format struct {
	value   string
	allowed []string
	printer printers.ResourcePrinter
}

// Bind adds --output to cmd. It takes json, yaml, jsonpath and the further values given.
func (f *Format) Bind(cmd *cobra.Command, further ...string) {
	f.allowed = append([]string{JSON, YAML, JSONPath}, further...)
	cmd.Flags().VarP(f, "output", "o", "output format: "+f.choices())
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.allowed, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *Format) choices() string {
	return strings.Replace(strings.Join(f.allowed, ", "), JSONPath, JSONPath+"TEMPLATE", 1)
}

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	f.value, f.printer = value, nil
	switch template, isPath := strings.CutPrefix(value, JSONPath); {
	case isPath:
		printer, err := printers.NewJSONPathPrinter(template)
		if err != nil {
			return err
		}
		printer.AllowMissingKeys(true)
		f.printer = printer
	case value == JSON:
		f.printer = &printers.JSONPrinter{}
	case value == YAML:
		f.printer = &printers.YAMLPrinter{}
	case value != "" && !slices.Contains(f.allowed, value):
		return fmt.Errorf("use one of %s", f.choices())
	}
	return nil
}

func (f *Format) String() string { return f.value }

// Type implements pflag.Value.
func (*Format) Type() string { return "string" }

// Structured reports whether the output is for a program, and so goes through Print.
func (f *Format) Structured() bool { return f.printer != nil }

// Print writes one document, a struct with a field "kind". Repeated calls make a stream.
func (f *Format) Print(w io.Writer, document any) error {
	data, err := json.Marshal(document)
	if err != nil {
		return err
	}
	var object unstructured.Unstructured
	if err := json.Unmarshal(data, &object.Object); err != nil {
		return err
	}
	cleanStrings(object.Object)
	return f.printer.PrintObj(&object, w)
}

// cleanStrings is needed because JSON leaves C1 controls unescaped, and JSONPath everything.
func cleanStrings(value any) any {
	switch v := value.(type) {
	case string:
		return Clean(v)
	case []any:
		for i := range v {
			v[i] = cleanStrings(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = cleanStrings(v[key])
		}
	}
	return value
}

// Table prints aligned rows. It keeps its column widths from one Flush to the next.
type Table struct {
	writer interface {
		io.Writer
		Flush() error
	}
}

// NewTable returns a table that writes to w on Flush.
func NewTable(w io.Writer) Table { return Table{printers.GetNewTabWriter(w)} }

// Row adds a row, in which an empty cell shows as <none>.
func (t Table) Row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(Clean(cell), "<none>")
	}
	_, _ = fmt.Fprintln(t.writer, strings.Join(shown, "\t"))
}

// Flush writes the rows added since the last call.
func (t Table) Flush() error { return t.writer.Flush() }
