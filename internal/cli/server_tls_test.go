package cli

import (
	"crypto/tls"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/testcert"
)

func TestServerTLS(t *testing.T) {
	bothWays := func(dir string) []serverTLS {
		return []serverTLS{{dir: dir}, {cert: filepath.Join(dir, "server-cert.pem"), key: filepath.Join(dir, "server-key.pem")}}
	}
	for _, flags := range bothWays(testcert.Folder(t)) {
		config, err := flags.load()
		if err != nil {
			t.Fatal(err)
		}
		if checks := config.ClientAuth == tls.RequireAndVerifyClientCert; checks != (flags.dir != "") {
			t.Errorf("%+v: clients are checked: %v", flags, checks)
		}
		e := endpoint{address: "0", tls: flags}
		if opts, err := e.prepare(t.Context()); err != nil || len(opts) != 1 || !strings.HasPrefix(e.String(), "nbds://") {
			t.Errorf("%+v: NBD is served at %v with %d options: %v", flags, &e, len(opts), err)
		}
	}
	for _, flags := range bothWays(testcert.FolderUntil(t, time.Date(2020, 2, 3, 12, 0, 0, 0, time.UTC))) {
		if _, err := flags.load(); err == nil || !strings.Contains(err.Error(), "server-cert.pem expired on 2020-02-03") {
			t.Errorf("%+v: got %v", flags, err)
		}
	}
}
