// Package testcert makes folders of TLS files for tests, in qemu's layout.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Folder has a new authority's ca-cert.pem, and the certificates and keys of a
// server on loopback, a client, and a client "revoked" that ca-crl.pem lists.
func Folder(t testing.TB) string {
	t.Helper()
	return FolderUntil(t, time.Now().Add(24*time.Hour))
}

// FolderUntil is Folder with certificates that expire at the given time.
func FolderUntil(t testing.TB, until time.Time) string {
	t.Helper()
	dir := t.TempDir()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	save := func(name, kind string, der []byte, err error) {
		check(err)
		check(os.WriteFile(filepath.Join(dir, name+".pem"), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	}
	from := until.Add(-25 * time.Hour)
	var (
		ca     *x509.Certificate
		caKey  *ecdsa.PrivateKey
		serial *big.Int
	)
	for i, name := range []string{"ca", "server", "client", "revoked"} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		check(err)
		serial = big.NewInt(int64(i + 1))
		cert := &x509.Certificate{
			SerialNumber: serial, Subject: pkix.Name{CommonName: name}, NotBefore: from, NotAfter: until,
			BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}
		switch name {
		case "ca":
			cert.IsCA, cert.SubjectKeyId, cert.ExtKeyUsage = true, []byte{1}, nil
			cert.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
			ca, caKey = cert, key
		case "server":
			cert.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
			cert.DNSNames, cert.IPAddresses = []string{"localhost"}, []net.IP{net.IPv4(127, 0, 0, 1)}
		}
		der, err := x509.CreateCertificate(rand.Reader, cert, ca, key.Public(), caKey)
		save(name+"-cert", "CERTIFICATE", der, err)
		der, err = x509.MarshalPKCS8PrivateKey(key)
		save(name+"-key", "PRIVATE KEY", der, err)
	}
	der, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), ThisUpdate: from, NextUpdate: until,
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: serial, RevocationTime: from}},
	}, ca, caKey)
	save("ca-crl", "X509 CRL", der, err)
	return dir
}
