package nbd

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/shoal-storage/shoal/internal/textfile"
)

// LoadTLS reads a folder in the layout that qemu and libnbd use. It must have
// server-cert.pem and server-key.pem. If it has ca-cert.pem, clients must show a
// certificate from that authority, and one that ca-crl.pem, if any, does not list.
func LoadTLS(dir string) (*tls.Config, error) {
	cert, certErr := readPEM(dir, "server-cert.pem")
	key, keyErr := readPEM(dir, "server-key.pem")
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, fmt.Errorf("%w\nThe TLS folder needs server-cert.pem and server-key.pem, and ca-cert.pem to check clients", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("server-cert.pem and server-key.pem in %s: %w", dir, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if absent(dir, "ca-cert.pem") {
		return config, nil
	}
	ca, err := readPEM(dir, "ca-cert.pem")
	if err != nil {
		return nil, err
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("ca-cert.pem in %s has no certificate in PEM form", dir)
	}
	if !absent(dir, "ca-crl.pem") {
		if config.VerifyConnection, err = refuseRevoked(dir); err != nil {
			return nil, err
		}
	}
	return config, nil
}

// absent is false for a dangling link, which must not switch a check off.
func absent(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return errors.Is(err, fs.ErrNotExist)
}

func readPEM(dir, name string) ([]byte, error) { return textfile.Read(filepath.Join(dir, name)) }

// refuseRevoked trusts the lists as it does the authority beside them.
func refuseRevoked(dir string) (func(tls.ConnectionState) error, error) {
	text, err := readPEM(dir, "ca-crl.pem")
	if err != nil {
		return nil, err
	}
	var lists []*x509.RevocationList
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("ca-crl.pem in %s: %w", dir, err)
		}
		lists = append(lists, list)
	}
	if len(lists) == 0 {
		return nil, fmt.Errorf("ca-crl.pem in %s has no revocation list in PEM form", dir)
	}
	return func(state tls.ConnectionState) error {
		for _, chain := range state.VerifiedChains {
			for _, cert := range chain {
				if revoked(lists, cert) {
					return fmt.Errorf("the certificate of %q is revoked", cert.Subject)
				}
			}
		}
		return nil
	}, nil
}

func revoked(lists []*x509.RevocationList, cert *x509.Certificate) bool {
	for _, list := range lists {
		for _, entry := range list.RevokedCertificateEntries {
			if entry.SerialNumber.Cmp(cert.SerialNumber) == 0 && bytes.Equal(list.RawIssuer, cert.RawIssuer) {
				return true
			}
		}
	}
	return false
}

// secureWriter merges small replies into records, and records into socket
// writes. Left alone, TLS makes a write for each piece and for each 16 KiB.
type secureWriter struct {
	records *bufio.Writer
	socket  *corkedConn
}

func secure(socket net.Conn, config *tls.Config) (*tls.Conn, *secureWriter) {
	corked := &corkedConn{Conn: socket}
	stream := tls.Server(corked, config)
	return stream, &secureWriter{bufio.NewWriterSize(stream, 16<<10), corked}
}

func (w *secureWriter) write(pieces [][]byte) error {
	w.socket.cork()
	for _, piece := range pieces {
		_, _ = w.records.Write(piece) // Flush reports the first error.
	}
	if err := w.records.Flush(); err != nil {
		return err
	}
	return w.socket.uncork()
}

// corkedConn holds writes back between cork and uncork. It has a lock because
// TLS writes from its reader too.
type corkedConn struct {
	net.Conn
	mu     sync.Mutex
	corked bool
	held   *bufio.Writer // Made by the first cork, which only a trusted client gets to.
}

func (c *corkedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.corked {
		return c.held.Write(p)
	}
	return c.Conn.Write(p)
}

func (c *corkedConn) cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.corked = true; c.held == nil {
		c.held = bufio.NewWriterSize(c.Conn, 256<<10)
	}
}

func (c *corkedConn) uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = false
	return c.held.Flush()
}
