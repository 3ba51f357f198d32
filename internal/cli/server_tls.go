package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/textfile"
	"github.com/shoal-storage/shoal/rbd/nbd"
)

const tlsAdvice = "give --tls DIR, or --tls-cert and --tls-key"

// serverTLS is the flags by which every server is given its certificate. The
// folder is what qemu and libnbd keep, and the two files what a public CA issues.
type serverTLS struct{ dir, cert, key string }

func (s *serverTLS) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.dir, "tls", "", "require TLS, with server-cert.pem and server-key.pem in `DIR`; with ca-cert.pem there, clients need a certificate too")
	flags.StringVar(&s.cert, "tls-cert", "", "require TLS, with the PEM certificate and its chain in `FILE`; clients need none")
	flags.StringVar(&s.key, "tls-key", "", "the PEM `FILE` with the private key of --tls-cert")
}

func (s *serverTLS) given() bool { return *s != serverTLS{} }

func (s *serverTLS) check() error {
	switch {
	case s.dir != "" && (s.cert != "" || s.key != ""):
		return errors.New(tlsAdvice + ", but not both")
	case (s.cert == "") != (s.key == ""):
		return errors.New("--tls-cert and --tls-key go together")
	}
	return nil
}

// load returns nil if TLS was not asked for.
func (s *serverTLS) load() (config *tls.Config, err error) {
	cert := s.cert
	switch {
	case !s.given():
		return config, nil
	case s.dir != "":
		cert = filepath.Join(s.dir, "server-cert.pem")
		config, err = nbd.LoadTLS(s.dir)
	default:
		config, err = s.loadPair()
	}
	if err != nil {
		return nil, err
	}
	if end := config.Certificates[0].Leaf.NotAfter; time.Now().After(end) {
		return nil, fmt.Errorf("the certificate %s expired on %s, so clients would refuse it; renew it", display(cert), end.Format(time.DateOnly))
	}
	return config, nil
}

func (s *serverTLS) loadPair() (*tls.Config, error) {
	cert, certErr := textfile.Read(s.cert)
	key, keyErr := textfile.Read(s.key)
	pair, pairErr := tls.X509KeyPair(cert, key)
	if err := cmp.Or(certErr, keyErr, pairErr); err != nil {
		return nil, withStep(fmt.Errorf("load the certificate %s and its key %s: %w", display(s.cert), display(s.key), err),
			"--tls-cert takes a PEM certificate and then its chain, and --tls-key the matching PEM key, without a password.")
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}
