package auth

import (
	"crypto/ed25519"
	"crypto/rand"

	"github.com/shoal-storage/shoal/internal/clustermap"
)

// Secret is a private key that has no certificate yet. It never leaves the host
// that made it. One that is stored before it is certified makes asking again safe.
type Secret [ed25519.SeedSize]byte

// Chain is a holder's certificate and its CA's, in DER. It is public.
type Chain struct{ Leaf, CA []byte }

// NewSecret returns a random Secret.
func NewSecret() (s Secret) {
	_, _ = rand.Read(s[:]) // Documented never to fail.
	return s
}

// String leaves the key out of logs.
func (Secret) String() string { return "a private key" }

// Public is the half to have signed.
func (s Secret) Public() clustermap.PublicKey {
	return clustermap.PublicKey(ed25519.NewKeyFromSeed(s[:]).Public().(ed25519.PublicKey))
}

// With joins s to the certificate that was made for it.
func (s Secret) With(chain Chain) (*Keys, error) {
	text, err := encode(ed25519.NewKeyFromSeed(s[:]), chain.Leaf, chain.CA)
	if err != nil {
		return nil, err
	}
	return text.Parse()
}
