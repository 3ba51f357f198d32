package auth

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/shoal-storage/shoal/internal/clustermap"
)

// ClientTLS configures a connection to the daemon want.
func (k *Keys) ClientTLS(want Identity) *tls.Config {
	c := k.baseTLS()
	c.InsecureSkipVerify = true // VerifyConnection replaces the checks of date and host name.
	c.VerifyConnection = func(state tls.ConnectionState) error {
		peer, err := k.Peer(state)
		if err == nil && !peer.satisfies(want) {
			return fmt.Errorf("%w: it is %v, and %v was wanted", ErrWrongPeer, peer, want)
		}
		return err
	}
	return c
}

// ServerTLS configures a daemon to take any key of its cluster.
func (k *Keys) ServerTLS() *tls.Config {
	c := k.baseTLS()
	c.ClientAuth = tls.RequireAnyClientCert
	c.VerifyConnection = func(state tls.ConnectionState) error {
		_, err := k.Peer(state)
		return err
	}
	return c
}

// HostTLS is ServerTLS for a monitor, which also lets guests prove that they
// hold some token. It shows them the CA, of which they have only a fingerprint.
func (k *Keys) HostTLS() *tls.Config {
	c := k.ServerTLS()
	c.Certificates[0].Certificate = [][]byte{k.own.Leaf.Raw, k.ca.Raw}
	c.VerifyConnection = func(state tls.ConnectionState) error {
		_, err := k.PeerOrGuest(state)
		return err
	}
	return c
}

// PeerOrGuest is Peer, but also takes a guest, whose token is yet to be checked.
func (k *Keys) PeerOrGuest(state tls.ConnectionState) (Identity, error) {
	if len(state.PeerCertificates) > 0 {
		if id, ok := guestOf(state.PeerCertificates[0]); ok {
			return id, nil
		}
	}
	return k.Peer(state)
}

func (k *Keys) baseTLS() *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{k.own},
		SessionTicketsDisabled:      true, // Every connection proves its key afresh.
		DynamicRecordSizingDisabled: true,
	}
}

// Peer returns the identity at the other end of a connection, if this
// cluster's CA vouches for it.
func (k *Keys) Peer(state tls.ConnectionState) (Identity, error) {
	if len(state.PeerCertificates) == 0 {
		return Identity{}, errors.New("the peer showed no key")
	}
	if k.ca == nil {
		return k.pinnedPeer(state)
	}
	cert := state.PeerCertificates[0]
	switch cluster, ok := clusterOf(cert); {
	case !ok:
		return Identity{}, fmt.Errorf("%w: its certificate is not from a Shoal cluster", ErrWrongPeer)
	case cluster != k.cluster:
		return Identity{}, fmt.Errorf("%w: it is for %v, and the peer is in %v; use a conf file of that cluster",
			ErrOtherCluster, k.cluster, cluster)
	case cert.CheckSignatureFrom(k.ca) != nil:
		return Identity{}, fmt.Errorf("%w: the peer names the same cluster, but another CA signed its key", ErrOtherCluster)
	}
	id, err := identityOf(cert)
	if err != nil {
		return Identity{}, fmt.Errorf("%w: %w", ErrWrongPeer, err)
	}
	return id, nil
}

// PeerKey returns the public half of the key that the other end has proved.
func PeerKey(state tls.ConnectionState) (key clustermap.PublicKey) {
	if len(state.PeerCertificates) > 0 {
		public, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
		copy(key[:], public)
	}
	return key
}
