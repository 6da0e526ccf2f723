package watchers

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"slices"
	"strings"
)

// hasToken compares digests, so that the time taken does not even tell the secret's length.
func hasToken(header, value string, secret []byte) bool {
	if header == "Authorization" {
		scheme, token, _ := strings.Cut(value, " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return false
		}
		value = token
	}
	given, want := sha256.Sum256([]byte(strings.TrimSpace(value))), sha256.Sum256(secret)
	return hmac.Equal(given[:], want[:])
}

// hasSignature reports whether any of the signatures in a header's value is that of body.
func hasSignature(value string, secret, body []byte) bool {
	var right [][]byte
	for _, algorithm := range []func() hash.Hash{sha256.New, sha512.New} {
		mac := hmac.New(algorithm, secret)
		mac.Write(body)
		right = append(right, mac.Sum(nil))
	}
	for text := range strings.SplitSeq(value, ",") {
		text = strings.TrimSpace(text)
		for _, prefix := range []string{"sha256=", "sha512=", "v1="} {
			text = strings.TrimPrefix(text, prefix)
		}
		given, err := hex.DecodeString(text)
		if err != nil {
			given, err = base64.StdEncoding.DecodeString(text)
		}
		if err == nil && slices.ContainsFunc(right, func(want []byte) bool { return hmac.Equal(given, want) }) {
			return true
		}
	}
	return false
}
