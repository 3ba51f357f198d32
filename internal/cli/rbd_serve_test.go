package cli

import (
	"strings"
	"testing"
)

// Nothing is bound here.
func TestListenNeedsTLSBeyondLoopback(t *testing.T) {
	for address, want := range map[string]string{
		"0":                  "127.0.0.1:0",
		":10810":             "127.0.0.1:10810",
		"127.0.0.2":          "127.0.0.2:10809",
		"::1":                "[::1]:10809",
		"[::1]:7":            "[::1]:7",
		"0.0.0.0:7":          "0.0.0.0:7",
		"[::]:7":             "[::]:7",
		"192.0.2.1":          "192.0.2.1:10809",
		"[::ffff:192.0.2.1]": "192.0.2.1:10809",
	} {
		loopback := strings.HasPrefix(want, "127.") || strings.HasPrefix(want, "[::1]")
		for _, e := range []endpoint{{}, {tlsDir: "certs"}, {insecure: true}} {
			e.address = address
			err := e.prepareTCP(t.Context())
			if allowed := loopback || e.tlsDir != "" || e.insecure; allowed != (err == nil) || e.resolved.String() != want {
				t.Errorf("%+v: got %v, %v; want %s", e, e.resolved, err, want)
			}
		}
	}
}
