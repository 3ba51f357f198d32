package nbd

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/shoal-storage/shoal/internal/nbdproto"
	"github.com/shoal-storage/shoal/internal/testcert"
)

// clientConfig trusts the authority in one folder, and shows the certificate at a path prefix, if any.
func clientConfig(t *testing.T, dir, prefix string) *tls.Config {
	ca, err := os.ReadFile(filepath.Join(dir, "ca-cert.pem"))
	must(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AppendCertsFromPEM(ca)
	if prefix != "" {
		pair, err := tls.LoadX509KeyPair(prefix+"-cert.pem", prefix+"-key.pem")
		must(t, err)
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func (c *client) startTLS(config *tls.Config) *client {
	c.option(nbdproto.OptStartTLS, nil, nbdproto.RepAck)
	c.Conn = tls.Client(c.Conn, config)
	return c
}

func serveTLS(t *testing.T, d Device, dir string) testServer {
	config, err := LoadTLS(dir)
	must(t, err)
	return serve(t, d, WithTLS(config))
}

func TestTLSComesFirst(t *testing.T) {
	dir, model := testcert.Folder(t), noise(1, 1<<20)
	s := serveTLS(t, newDevice(slices.Clone(model)), dir)
	c := s.dial()
	c.put(nbdproto.AppendOption(nil, nbdproto.OptExportName, nil))
	c.hungUp()

	c = s.dial()
	for _, opt := range []nbdproto.Option{nbdproto.OptList, nbdproto.OptInfo, nbdproto.OptGo, nbdproto.OptStructured, nbdproto.OptListContext, 99} {
		if leaked := c.option(opt, infoQuery(""), nbdproto.RepTLSRequired); leaked != nil {
			t.Errorf("option %d gave %q", opt, leaked)
		}
	}
	c.startTLS(clientConfig(t, dir, filepath.Join(dir, "client")))
	c.option(nbdproto.OptStartTLS, nil, nbdproto.RepInvalid)
	exercise(c.choose(""), 1, 0, model[:256<<10])
	c.verify(model, 0)
}

func TestClientCertificates(t *testing.T) {
	dir := testcert.Folder(t)
	s := serveTLS(t, newDevice(noise(1, 512)), dir)
	for _, prefix := range []string{"", filepath.Join(dir, "revoked"), filepath.Join(testcert.Folder(t), "client")} {
		c := s.dial().startTLS(clientConfig(t, dir, prefix))
		_, _ = c.Write(nbdproto.AppendOption(nil, nbdproto.OptGo, infoQuery(""))) // The refusal may come first.
		if n, err := c.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("the client %q was not refused: %v", prefix, err)
		}
	}

	anonymous := clientConfig(t, dir, "")
	must(t, os.Remove(filepath.Join(dir, "ca-cert.pem")))
	serveTLS(t, newDevice(noise(1, 512)), dir).dial().startTLS(anonymous).choose("").verify(noise(1, 512), 0)
}

func TestLoadTLS(t *testing.T) {
	garble := func(path string) error { return os.WriteFile(path, []byte("not PEM"), 0o600) }
	dangle := func(path string) error { return errors.Join(os.Remove(path), os.Symlink("gone", path)) }
	for _, name := range []string{"server-cert.pem", "server-key.pem", "ca-cert.pem", "ca-crl.pem"} {
		for _, spoil := range []func(string) error{garble, dangle} {
			dir := testcert.Folder(t)
			must(t, spoil(filepath.Join(dir, name)))
			if _, err := LoadTLS(dir); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("with a bad %s: %v", name, err)
			}
		}
	}

	dir := testcert.Folder(t)
	for name, encode := range map[string]func([]byte) ([]byte, error){
		"server-cert.pem": unicode.UTF8BOM.NewEncoder().Bytes,
		"ca-cert.pem":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes,
	} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		text, err = encode(bytes.ReplaceAll(text, []byte("\n"), []byte(" \r\n")))
		must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o600)))
	}
	_, err := LoadTLS(dir)
	must(t, err)
}
