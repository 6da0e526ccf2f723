package fieldpath

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Whoever writes a CRD writes its schema.
func FuzzAnySchemaCanBeChecked(f *testing.F) {
	const head = `{"components": {"schemas": {"a": {"x-kubernetes-group-version-kind": [{"version": "v1", "kind": "A"}], `
	for _, rest := range []string{
		`"type": "object", "properties": {"spec": {"type": "object", "additionalProperties": true}, "x": null}`,
		`"$ref": "#/components/schemas/a"`, `"allOf": [null, {"$ref": "b"}]`, `"type": "array", "items": {"type": "string"}`,
	} {
		f.Add(head+rest+"}}}}", "spec.x")
	}
	f.Fuzz(func(t *testing.T, document, path string) {
		read, err := ReadSchema(strings.NewReader(document), schema.GroupVersionKind{Version: "v1", Kind: "A"})
		if err != nil {
			return
		}
		keys := strings.Split(path, ".")
		declared, _ := read.Check(keys)
		require.LessOrEqual(t, declared, len(keys))
	})
}
