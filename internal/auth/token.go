package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/formats"
	"github.com/shoal-storage/shoal/rados"
)

const maxToken = 8192

// A token starts with "shoal" and one digit, its format.
var (
	tokenPrefix = fmt.Sprint("shoal", formats.Token)
	anyToken    = regexp.MustCompile(`^shoal([1-9])[a-z2-7]{50}`)
)

var tokenEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// fingerprint identifies a CA's certificate.
type fingerprint [16]byte

func fingerprintOf(ca *x509.Certificate) fingerprint {
	sum := sha256.Sum256(ca.Raw)
	return fingerprint(sum[:])
}

// Token lets one host join a cluster. Its secret stands for a key, of which the
// monitors know only the public half, so the secret is neither sent nor stored.
type Token struct {
	Monitors []string
	pin      fingerprint
	secret   [16]byte
}

// NewToken makes a token for k's cluster. It is good once the monitors have its Public.
func (k *Keys) NewToken(monitors []string) Token {
	t := Token{Monitors: monitors, pin: k.pin}
	_, _ = rand.Read(t.secret[:]) // Documented never to fail.
	return t
}

// String leaves the secret out of logs.
func (t Token) String() string { return fmt.Sprintf("token %.8s", t.Public()) }

// Text is the token as it is handed to the new host, secret included.
func (t Token) Text() string {
	b := slices.Concat(t.pin[:], t.secret[:], []byte(strings.Join(t.Monitors, ",")))
	return tokenPrefix + tokenEncoding.EncodeToString(binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b)))
}

// ParseToken reverses Text. It ignores what terminals and mail add: line
// breaks, spaces and quotes. Its errors do not repeat the text.
func ParseToken(text string) (t Token, err error) {
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Quotation_Mark) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
	body, ok := strings.CutPrefix(text, tokenPrefix)
	if other := anyToken.FindStringSubmatch(text); !ok && other != nil {
		return t, rados.Errorf(rados.Unsupported, "the join token has format %s and this program reads %d; run the cluster's release of shoal", other[1], formats.Token)
	}
	if !ok || len(body) > maxToken {
		return t, rados.Errorf(rados.Invalid, "that is not a join token, which begins with %q; `shoal token create` on a node of the cluster makes one", tokenPrefix)
	}
	b, err := tokenEncoding.DecodeString(body)
	fixed, end := len(t.pin)+len(t.secret), len(b)-crc32.Size
	if err != nil || end <= fixed || crc32.ChecksumIEEE(b[:end]) != binary.LittleEndian.Uint32(b[end:]) {
		return t, rados.Errorf(rados.Invalid, "the join token is cut short or mistyped; copy all of it again")
	}
	copy(t.secret[:], b[copy(t.pin[:], b):])
	t.Monitors = strings.Split(string(b[fixed:end]), ",")
	return t, nil
}

func (t Token) key() Secret {
	return sha256.Sum256(slices.Concat([]byte("shoal join token"), t.pin[:], t.secret[:]))
}

// Public is what the monitors know the token by.
func (t Token) Public() clustermap.PublicKey { return t.key().Public() }

// Admits reports whether k is a key of the token's cluster.
func (t Token) Admits(k *Keys) bool { return k.pin == t.pin }

// Keys gives what a guest dials the monitors with.
func (t Token) Keys() (*Keys, error) {
	secret := t.key()
	key := ed25519.NewKeyFromSeed(secret[:])
	self := template(rados.UUID{}, Guest.String(), "guest")
	der, err := x509.CreateCertificate(rand.Reader, self, self, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return &Keys{id: GuestIdentity(t.Public()), pin: t.pin, own: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}}, nil
}

// GuestIdentity is the identity of whoever holds a token.
func GuestIdentity(token clustermap.PublicKey) Identity {
	return Identity{Role: Guest, Name: token.String()}
}

// guestOf needs no signature: TLS has proved that the peer holds cert's key.
func guestOf(cert *x509.Certificate) (Identity, bool) {
	public, ok := cert.PublicKey.(ed25519.PublicKey)
	if !ok || !slices.Equal(cert.Subject.OrganizationalUnit, []string{Guest.String()}) {
		return Identity{}, false
	}
	return GuestIdentity(clustermap.PublicKey(public)), true
}

// pinnedPeer is Peer for a guest.
func (k *Keys) pinnedPeer(state tls.ConnectionState) (Identity, error) {
	chain := state.PeerCertificates
	if len(chain) != 2 {
		return Identity{}, fmt.Errorf("%w: it is not a monitor", ErrWrongPeer)
	}
	cluster, err := checkCA(chain[1])
	if err != nil || fingerprintOf(chain[1]) != k.pin {
		return Identity{}, rados.Errorf(rados.Permission, "the token is for another cluster than the one that answers there; make a new one")
	}
	return (&Keys{ca: chain[1], cluster: cluster}).Peer(state)
}
