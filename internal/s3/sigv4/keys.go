package sigv4

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"strings"
	"sync"
)

// digest is a SHA-256 or a signature.
type digest = [sha256.Size]byte

// signingKey is what a secret becomes for one day and region.
type signingKey struct {
	macs sync.Pool // Of *keyedMAC. A used HMAC has its padded keys hashed already.
}

type keyedMAC struct {
	mac  hash.Hash
	text []byte
}

func deriveKey(secret, day, region string) *signingKey {
	key := []byte("AWS4" + secret)
	for _, step := range []string{day, region, "s3", "aws4_request"} {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	return &signingKey{macs: sync.Pool{New: func() any { return &keyedMAC{mac: hmac.New(sha256.New, key)} }}}
}

// signed reports, in constant time, whether signature is that of the other arguments, a line each.
func (k *signingKey) signed(signature digest, kind, timestamp, scope string, digests ...digest) bool {
	s := k.macs.Get().(*keyedMAC)
	defer k.macs.Put(s)
	text := append(append(s.text[:0], kind...), '\n')
	text = append(append(text, timestamp...), '\n')
	text = append(text, scope...)
	for i := range digests {
		text = hex.AppendEncode(append(text, '\n'), digests[i][:])
	}
	s.mac.Reset()
	s.mac.Write(text)
	s.text = s.mac.Sum(text[:0])
	return hmac.Equal(s.text, signature[:])
}

// chain checks the signatures within a body. Each covers the one before, back to the request's, so
// chunks cannot be dropped, reordered or taken from another request.
type chain struct {
	key              *signingKey
	timestamp, scope string
	previous         digest
}

var emptyDigest = sha256.Sum256(nil)

func (c *chain) chunk(signature, data digest) bool {
	previous := c.previous
	c.previous = signature
	return c.key.signed(signature, algorithm+"-PAYLOAD", c.timestamp, c.scope, previous, emptyDigest, data)
}

func (c *chain) trailer(signature, text digest) bool {
	return c.key.signed(signature, algorithm+"-TRAILER", c.timestamp, c.scope, c.previous, text)
}

const maxCachedKeys = 4096

// keyCache saves four HMACs a request. It is indexed by the secret and not by the key's ID, so an
// entry cannot go stale.
type keyCache struct {
	mu   sync.RWMutex
	keys map[keyIndex]*signingKey
}

type keyIndex struct{ secret, day string }

func (c *keyCache) get(secret, day string) (*signingKey, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	key, ok := c.keys[keyIndex{secret, day}]
	return key, ok
}

func (c *keyCache) put(secret, day string, key *signingKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keys == nil || len(c.keys) >= maxCachedKeys {
		// Most entries are of past days by now, and the rest cost microseconds to derive again.
		c.keys = map[keyIndex]*signingKey{}
	}
	c.keys[keyIndex{secret, strings.Clone(day)}] = key
}
