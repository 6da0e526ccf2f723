package pki

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
)

// token ends the webhooks' registered path, because an API server presents no other credential unless its
// admin configures one. It is derived from an authority's key, so replicas agree on it with nothing more
// stored, and it is rotated and revoked with the authority.
func (p *keyPair) token() string {
	mac := hmac.New(sha256.New, p.keyPEM)
	mac.Write([]byte("holdfast webhook path"))
	// Each segment of a Service's path must be a lower-case DNS name.
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// AcceptsToken reports whether token is that of a trusted authority, which only those who can read the
// webhook configuration know. It accepts none until the Keeper has an authority.
func (k *Keeper) AcceptsToken(token string) bool {
	b := k.bundle.Load()
	if b == nil {
		return false
	}
	is := func(authority *keyPair) bool {
		return authority != nil && hmac.Equal([]byte(token), []byte(authority.token()))
	}
	return is(b.newest) || is(b.previous)
}
