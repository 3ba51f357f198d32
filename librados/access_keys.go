package librados

import "time"

// AccessKey is what an S3 client signs its requests with. The monitors keep it, and gateways look it up.
type AccessKey struct {
	Name    string    `json:"name"`
	ID      string    `json:"access_key"`
	Secret  string    `json:"secret_key,omitempty"`
	Created time.Time `json:"created"`
}

// String leaves the secret out, so that printing a key does not leak it.
func (k AccessKey) String() string { return k.Name + " (" + k.ID + ")" }
