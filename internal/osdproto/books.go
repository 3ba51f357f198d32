package osdproto

import (
	"encoding/hex"
	"strings"

	"github.com/shoal-storage/shoal/internal/namespaces"
)

// Where clients keep their books.
const (
	// PartsNamespace and LocksNamespace are kinds for namespaces.Annex.
	PartsNamespace = namespaces.Reserved + "parts"
	LocksNamespace = namespaces.Reserved + "locks"

	// One object holds the intents of all of a pool's namespaces in its omap, so that
	// one read tells whether there is garbage. Each has its own range of keys.
	IntentsNamespace = namespaces.Reserved + "intents"
	IntentsObject    = "intents"
)

// IntentKeys returns the range of the keys that hold the intents of a user's namespace.
func IntentKeys(namespace string) (from, to string) {
	digits := hex.EncodeToString([]byte(namespace))
	return digits + "/", digits + "0"
}

// IntentOwner returns the namespace in whose range a key lies.
func IntentOwner(key string) (namespace string, ok bool) {
	digits, _, ok := strings.Cut(key, "/")
	b, err := hex.DecodeString(digits)
	return string(b), ok && err == nil && hex.EncodeToString(b) == digits
}
