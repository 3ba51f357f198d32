package cli

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/rbd"
)

func TestAddressIsTheOwners(t *testing.T) {
	host, _ := os.Hostname()
	e := endpoint{resolved: netip.MustParseAddrPort("127.0.0.1:7")}
	for url, want := range map[string]bool{
		"nbd://127.0.0.1:7": true, "nbds://127.0.0.1:7": true, "nbd://0.0.0.0:7": true, "nbd://[::]:7": true,
		"nbd://127.0.0.1:8": false, "nbd://127.0.0.2:7": false, "nbd+unix:///?socket=/a": false,
	} {
		if got := e.heldBy(rbd.Holder{Host: host, Label: serverLabel + url}); got != want {
			t.Errorf("%s: got %v", url, got)
		}
		if e.heldBy(rbd.Holder{Host: "not-" + host, Label: serverLabel + url}) {
			t.Errorf("%s on another machine was taken for this address", url)
		}
	}
}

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
		for _, e := range []endpoint{{}, {tls: serverTLS{dir: "certs"}}, {tls: serverTLS{cert: "cert", key: "key"}}, {insecure: true}} {
			e.address = address
			err := e.prepareTCP(t.Context())
			if allowed := loopback || e.tls != (serverTLS{}) || e.insecure; allowed != (err == nil) || e.resolved.String() != want {
				t.Errorf("%+v: got %v, %v; want %s", e, e.resolved, err, want)
			}
		}
	}
}
