// Package textfile reads small files as editors and shells save them.
package textfile

import (
	"fmt"
	"io"
	"os"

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
