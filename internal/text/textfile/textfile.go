// Package textfile reads small files as editors and shells save them, and writes them atomically.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 1 << 20

// Read returns the decoded content of a file of at most 1 MiB. Its errors name the file.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err == nil && len(data) > maxBytes {
		err = fmt.Errorf("%s: larger than 1 MiB", path)
	}
	return Decode(data), err
}

// Decode drops a byte-order mark, and converts to UTF-8 the UTF-16 that one announces, which is what
// Windows PowerShell's > writes. Anything else stays as it is.
func Decode(data []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // Bad UTF-16 becomes U+FFFD, not an error.
	return decoded
}

// Write makes a whole file appear at path, with mode 0600, or leaves path as it was, even if the power fails.
// With os.Rename as place it replaces what is there, and with os.Link it fails if there is anything.
func Write(path string, content []byte, place func(from, to string) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return place(file.Name(), path)
}
