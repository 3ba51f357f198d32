package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/rados"
)

var admin = Identity{Role: Admin, Name: "admin"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newCA() *CA { return must(NewCA(rados.NewUUID())) }

func TestKeysSurviveAsText(t *testing.T) {
	first := newCA()
	ca := must(ParseCA(first.Credentials()))
	for name, id := range map[string]Identity{
		"mon.0": MonIdentity(0), "osd.2147483647": OSDIdentity(1<<31 - 1), "admin.admin": admin,
		"client.My_app-1.x": {Role: Client, Name: "My_app-1.x"},
	} {
		text := must(ca.Issue(id)).Credentials()
		mangled := "note\n  " + strings.ReplaceAll(string(text), "\n", " \r\n\r\n\t")
		k := must(Credentials(mangled).Parse())
		if k.Identity() != id || id.String() != name || k.Cluster() != first.Cluster() || k.Credentials() != text {
			t.Errorf("%s came back as %v", name, k)
		}
		if printed := fmt.Sprintf("%v %+v", k, ca); strings.Contains(printed, "PRIVATE") || len(printed) > 200 {
			t.Errorf("printing shows too much: %s", printed)
		}
	}
}

func TestIssueRefusesBadIdentities(t *testing.T) {
	ca := newCA()
	for _, id := range []Identity{
		{}, {Role: 9, Name: "a"}, AnyMon(), OSDIdentity(rados.NoOSD), {Role: OSD, Name: "a"}, {Role: Client},
		{Role: Client, Name: "a", ID: AnyID}, {Role: Client, Name: "a b"}, {Role: Client, Name: "\x1b[2J"},
		{Role: Admin, Name: strings.Repeat("a", rados.MaxKeyName+1)},
	} {
		if _, err := ca.Issue(id); err == nil {
			t.Errorf("issued a key for %#v", id)
		}
	}
}

func blocks(c Credentials) []string {
	return strings.SplitAfter(strings.ReplaceAll(string(c), "-----\n-----BEGIN", "-----\n\x00-----BEGIN"), "\x00")
}

func TestDamagedKeysNameTheCause(t *testing.T) {
	ca := newCA()
	text := must(ca.Issue(admin)).Credentials()
	own, sibling, foreign := blocks(text), blocks(must(ca.Issue(admin)).Credentials()), blocks(must(newCA().Issue(admin)).Credentials())
	for broken, cause := range map[string]string{
		"":                           "has 0",
		own[0] + own[2]:              "has 1",
		string(text[:len(text)-30]):  "no intact PRIVATE KEY",
		own[0] + own[1] + sibling[2]: "does not match",
		own[0] + foreign[1] + own[2]: "not signed by its CA",
		own[0] + sibling[0] + own[2]: "CA certificate is not valid",
		string(ca.Credentials()):     "has 1",
		own[1] + blocks(ca.text)[0] + blocks(ca.text)[1]: `unknown role "ca"`,
	} {
		_, err := Credentials(strings.ReplaceAll(broken, "\x00", "")).Parse()
		if !errors.Is(err, ErrDamaged) || !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if _, err := ParseCA(text); !errors.Is(err, ErrDamaged) {
		t.Errorf("an admin's key as a CA: %v", err)
	}
}

func TestATypoNeverGivesAnotherKey(t *testing.T) {
	text := must(newCA().Issue(admin)).Credentials()
	for i := range text {
		typo := []byte(text)
		typo[i] ^= 2
		k, err := Credentials(typo).Parse()
		if err != nil && !errors.Is(err, ErrDamaged) || err == nil && k.Credentials() != text {
			t.Fatalf("a typo at byte %d gave %v, %v", i, k, err)
		}
	}
}

// shake returns the error of each side.
func shake(t *testing.T, client, server *tls.Config) (near, far error) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	result := make(chan error, 1)
	go func() {
		sock := must(l.Accept())
		defer sock.Close()
		result <- tls.Server(sock, server).HandshakeContext(t.Context())
	}()
	sock := must(net.Dial("tcp", l.Addr().String()))
	defer sock.Close()
	return tls.Client(sock, client).HandshakeContext(t.Context()), <-result
}

// signed makes a key from a changed template, without the checks of Parse.
func signed(ca *CA, id Identity, change func(*x509.Certificate)) *Keys {
	t := template(ca.cluster, id.Role.String(), id.holder())
	change(t)
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der := must(x509.CreateCertificate(rand.Reader, t, ca.cert, private.Public(), ca.key))
	return &Keys{id: id, cluster: ca.cluster, ca: ca.cert, own: tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}}
}

func TestClientChecksTheServer(t *testing.T) {
	ca := newCA()
	client := must(ca.Issue(admin))
	mon1 := must(ca.Issue(MonIdentity(1)))
	for name, tc := range map[string]struct {
		server *Keys
		want   Identity
		err    error
	}{
		"the one":       {mon1, MonIdentity(1), nil},
		"any":           {mon1, AnyMon(), nil},
		"expired":       {signed(ca, MonIdentity(1), func(c *x509.Certificate) { c.NotAfter = time.Unix(1, 0) }), AnyMon(), nil},
		"not yet valid": {signed(ca, MonIdentity(1), func(c *x509.Certificate) { c.NotBefore = c.NotAfter }), AnyMon(), nil},
		"other id":      {mon1, MonIdentity(0), ErrWrongPeer},
		"other role":    {mon1, OSDIdentity(1), ErrWrongPeer},
		"nobody wanted": {mon1, Identity{}, ErrWrongPeer},
		"a client":      {client, AnyMon(), ErrWrongPeer},
		"not Shoal":     {signed(newCA(), MonIdentity(1), func(c *x509.Certificate) { c.Subject.Organization = nil }), AnyMon(), ErrWrongPeer},
		"other cluster": {must(newCA().Issue(MonIdentity(1))), AnyMon(), ErrOtherCluster},
		"other CA":      {must(must(NewCA(ca.cluster)).Issue(MonIdentity(1))), AnyMon(), ErrOtherCluster},
	} {
		if near, far := shake(t, client.ClientTLS(tc.want), tc.server.ServerTLS()); !errors.Is(near, tc.err) || (far == nil) != (tc.err == nil) {
			t.Errorf("%s: %v; the server: %v", name, near, far)
		}
	}
}

func TestServerChecksTheClient(t *testing.T) {
	ca := newCA()
	server := must(ca.Issue(OSDIdentity(0))).ServerTLS()
	user := must(ca.Issue(Identity{Role: Client, Name: "user"}))
	userAsCA := &CA{cluster: ca.cluster, cert: user.own.Leaf, key: user.own.PrivateKey.(ed25519.PrivateKey)}
	promoted := signed(userAsCA, admin, func(*x509.Certificate) {})
	promoted.own.Certificate = append(promoted.own.Certificate, user.own.Leaf.Raw)
	borrowed := must(ca.Issue(admin))
	borrowed.own.PrivateKey = user.own.PrivateKey
	for name, keys := range map[string]*Keys{
		"signed by a user's key":  promoted,
		"without its private key": borrowed,
		"with unknown restrictions": signed(ca, admin, func(c *x509.Certificate) {
			c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 999, 1}, Critical: true}}
		}),
	} {
		config := keys.ClientTLS(OSDIdentity(0))
		config.VerifyConnection = nil
		if near, far := shake(t, config, server); near != nil || far == nil {
			t.Errorf("a key %s: %v; the server: %v", name, near, far)
		}
	}
}

func FuzzCredentials(f *testing.F) {
	ca := newCA()
	f.Add(string(ca.Credentials()))
	f.Add(string(must(ca.Issue(admin)).Credentials()))
	f.Fuzz(func(t *testing.T, text string) {
		k, err := Credentials(text).Parse()
		if err != nil && !errors.Is(err, ErrDamaged) || err == nil && k.Identity() != admin {
			t.Fatal(k, err)
		}
	})
}
