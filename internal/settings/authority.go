package settings

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/holdfast-operator/holdfast/internal/settingsfile"
)

// Authority says whose certificates to trust: a bundle in PEM, SystemRoots, or nothing for the default.
type Authority string

// SystemRoots is the authorities that the computer itself trusts.
const SystemRoots Authority = "system"

// ParseAuthority drops the comments of a bundle. An error never quotes text, which may hold a key.
func ParseAuthority(text string) (Authority, error) {
	if text == "" || strings.EqualFold(text, string(SystemRoots)) {
		return Authority(strings.ToLower(text)), nil
	}
	// pem.Decode passes over a block that it cannot read, so each is given to it alone.
	const begin = "-----BEGIN"
	blocks := strings.Split(text, begin)[1:]
	if len(blocks) == 0 {
		return "", errors.New("it holds no PEM certificate")
	}
	var bundle []byte
	for i, rest := range blocks {
		block, _ := pem.Decode([]byte(begin + rest))
		if block == nil {
			return "", fmt.Errorf("PEM block %d is cut short, or has lost its line breaks", i+1)
		}
		if block.Type != "CERTIFICATE" {
			return "", fmt.Errorf("PEM block %d is not a certificate, and every agent would get a copy", i+1)
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "", fmt.Errorf("PEM block %d is damaged: %w", i+1, err)
		}
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})...)
	}
	return Authority(bundle), nil
}

// authorityKey is empty by default. Its value is written quoted, so that it reads back.
func authorityKey(name string, field *Authority, description string) settingsfile.Key {
	return settingsfile.Scalar(name, field, "", description, `PEM certificates, system, or ""`, ParseAuthority,
		func(a Authority) string { return strconv.Quote(string(a)) })
}
