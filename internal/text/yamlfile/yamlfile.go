// Package yamlfile reads the YAML files that users write: the operator's settings, the agent's
// configuration and the EC2 provider's policy. It refuses unknown and repeated keys, follows anchors and
// merge keys, and reports every fault with its line and key. The YAML library's own strict mode names
// Go types in its errors instead, and silently drops an empty list item.
package yamlfile

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

// Reader takes in one value. It makes its errors with Value.Errorf.
type Reader func(Value) error

// Read gives a file's one document to read, and returns nil or Faults. Empty documents do not count, so
// a file may be empty or end in "---".
func Read(data []byte, read Reader) error {
	var faults Faults
	documents, err := parse(data)
	if len(documents) > 0 {
		faults.add(read(documents[0]))
	}
	if len(documents) > 1 {
		faults.add(documents[1].Errorf("a second YAML document; allowed: one, so remove the --- above this line"))
	}
	if err != nil {
		faults = append(faults, syntaxFault(err))
	}
	if len(faults) > 0 {
		faults = append(faults, pasteDamage(data, err != nil)...)
	}
	return faults.orNil()
}

// Blank reports whether data has nothing but space, comments and document markers.
func Blank(data []byte) bool {
	documents, err := parse(data)
	return err == nil && len(documents) == 0
}

// parse returns the documents that have content, up to any syntax error.
func parse(data []byte) (documents []Value, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return documents, err
		}
		for _, root := range document.Content {
			if v := valueOf(root, ""); !v.Empty() {
				documents = append(documents, v)
			}
		}
	}
}
