package auth

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/shoal-storage/shoal/rados"
)

// Trying again with the same key and address cannot get past these errors.
// The first two also match rados.Permission and fs.ErrPermission.
var (
	ErrDamaged      = rados.Errorf(rados.Permission, "the key is damaged")
	ErrOtherCluster = rados.Errorf(rados.Permission, "the key belongs to another cluster")
	ErrWrongPeer    = errors.New("the wrong daemon answers at this address")
)

func damaged(cause error) error {
	return fmt.Errorf("%w (%w); copy it again from where it was made", ErrDamaged, cause)
}

// Credentials is a key as conf files hold it: PEM text with the holder's
// certificate, the CA's certificate and the holder's private key.
type Credentials string

// Keys is a parsed and checked key. It is safe for concurrent use.
type Keys struct {
	id      Identity
	cluster rados.UUID
	ca      *x509.Certificate // Nil for a guest, who knows only pin.
	pin     fingerprint
	own     tls.Certificate
	text    Credentials
}

// Parse checks that the parts of a key belong together. Its errors match ErrDamaged.
func (c Credentials) Parse() (*Keys, error) {
	key, certs, err := decode(c, 2)
	if err != nil {
		return nil, damaged(err)
	}
	leaf := certs[0]
	k := &Keys{ca: certs[1], own: tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}}
	if k.cluster, err = checkCA(k.ca); err != nil {
		return nil, damaged(err)
	}
	k.pin = fingerprintOf(k.ca)
	if leaf.CheckSignatureFrom(k.ca) != nil {
		return nil, damaged(errors.New("its certificate is not signed by its CA"))
	}
	if k.id, err = identityOf(leaf); err != nil {
		return nil, damaged(err)
	}
	if k.text, err = encode(key, leaf.Raw, k.ca.Raw); err != nil {
		return nil, err
	}
	return k, nil
}

// Identity names the key's holder.
func (k *Keys) Identity() Identity { return k.id }

// Cluster is the id of the cluster that issued the key.
func (k *Keys) Cluster() rados.UUID { return k.cluster }

// Credentials gives the key as text, the private part included.
func (k *Keys) Credentials() Credentials { return k.text }

// String leaves the private key out of logs.
func (k *Keys) String() string { return fmt.Sprintf("key of %v in cluster %v", k.id, k.cluster) }

const (
	certBlock = "CERTIFICATE"
	keyBlock  = "PRIVATE KEY"
)

func encode(key ed25519.PrivateKey, certs ...[]byte) (Credentials, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", err
	}
	var text []byte
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: certBlock, Bytes: cert})...)
	}
	return Credentials(append(text, pem.EncodeToMemory(&pem.Block{Type: keyBlock, Bytes: der})...)), nil
}

// decode reads n certificates and the private key of the first.
func decode(text Credentials, n int) (key ed25519.PrivateKey, certs []*x509.Certificate, err error) {
	// Editors and mail programs indent lines and add blank ones; PEM allows neither.
	var rest []byte
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" {
			rest = append(append(rest, line...), '\n')
		}
	}
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case certBlock:
			cert, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return nil, nil, errors.New("a certificate is unreadable")
			}
			certs = append(certs, cert)
		case keyBlock:
			parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
			var ok bool
			if key, ok = parsed.(ed25519.PrivateKey); err != nil || !ok {
				return nil, nil, errors.New("its private key is unreadable")
			}
		}
	}
	switch {
	case len(certs) != n:
		return nil, nil, fmt.Errorf("it needs %d intact CERTIFICATE blocks and has %d", n, len(certs))
	case key == nil:
		return nil, nil, errors.New("it has no intact PRIVATE KEY block")
	case !key.Public().(ed25519.PublicKey).Equal(certs[0].PublicKey):
		return nil, nil, errors.New("its private key does not match its certificate")
	}
	return key, certs, nil
}

func checkCA(cert *x509.Certificate) (rados.UUID, error) {
	cluster, ok := clusterOf(cert)
	if !ok || cert.CheckSignatureFrom(cert) != nil {
		return rados.UUID{}, errors.New("its CA certificate is not valid")
	}
	return cluster, nil
}

func clusterOf(cert *x509.Certificate) (cluster rados.UUID, ok bool) {
	org := cert.Subject.Organization
	ok = len(org) == 1 && cluster.UnmarshalText([]byte(org[0])) == nil
	return cluster, ok
}

func identityOf(cert *x509.Certificate) (Identity, error) {
	// A later version may restrict a key with a critical extension. Ignoring
	// one would grant the key more than it was given.
	if len(cert.UnhandledCriticalExtensions) > 0 {
		return Identity{}, errors.New("its certificate has restrictions that this version does not know")
	}
	if len(cert.Subject.OrganizationalUnit) != 1 {
		return Identity{}, errors.New("its certificate names no role")
	}
	return parseIdentity(cert.Subject.OrganizationalUnit[0], cert.Subject.CommonName, cert.Subject.SerialNumber)
}
