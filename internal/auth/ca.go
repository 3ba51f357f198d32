package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

// CA is a cluster's certificate authority. Whoever has it can make any key.
type CA struct {
	cluster rados.UUID
	cert    *x509.Certificate
	key     ed25519.PrivateKey
	text    Credentials
}

// NewCA makes the authority of a new cluster.
func NewCA(cluster rados.UUID) (*CA, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	t := template(cluster, "ca", "shoal")
	t.IsCA, t.MaxPathLenZero, t.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, t, t, public, private)
	if err != nil {
		return nil, err
	}
	text, err := encode(private, der)
	if err != nil {
		return nil, err
	}
	return ParseCA(text)
}

// ParseCA reverses CA.Credentials. Its errors match ErrDamaged.
func ParseCA(text Credentials) (*CA, error) {
	key, certs, err := decode(text, 1)
	if err != nil {
		return nil, damaged(err)
	}
	cluster, err := checkCA(certs[0])
	if err != nil {
		return nil, damaged(err)
	}
	if text, err = encode(key, certs[0].Raw); err != nil {
		return nil, err
	}
	return &CA{cluster: cluster, cert: certs[0], key: key, text: text}, nil
}

// Cluster is the id of the CA's cluster.
func (ca *CA) Cluster() rados.UUID { return ca.cluster }

// Credentials gives the CA's certificate and private key.
func (ca *CA) Credentials() Credentials { return ca.text }

// String leaves the private key out of logs.
func (ca *CA) String() string { return "CA of cluster " + ca.cluster.String() }

// Issue makes a key for id.
func (ca *CA) Issue(id Identity) (*Keys, error) {
	secret := NewSecret()
	chain, err := ca.Sign(id, secret.Public())
	if err != nil {
		return nil, err
	}
	return secret.With(chain)
}

// Sign vouches that the holder of a public key is id.
func (ca *CA) Sign(id Identity, public clustermap.PublicKey) (Chain, error) {
	if err := id.check(); err != nil {
		return Chain{}, err
	}
	t := template(ca.cluster, id.Role.String(), id.holder())
	if serial := id.Serial(); serial != 0 {
		t.Subject.SerialNumber = fmt.Sprint(serial)
	}
	der, err := x509.CreateCertificate(rand.Reader, t, ca.cert, ed25519.PublicKey(public[:]), ca.key)
	if err != nil {
		return Chain{}, fmt.Errorf("sign the key of %v: %w", id, err)
	}
	return Chain{Leaf: der, CA: ca.cert.Raw}, nil
}

// Issued reports whether ca made k.
func (ca *CA) Issued(k *Keys) bool { return ca.cert.Equal(k.ca) }

func template(cluster rados.UUID, role, holder string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{
			Organization:       []string{cluster.String()},
			OrganizationalUnit: []string{role},
			CommonName:         holder,
		},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), // RFC 5280's "never".
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
}
