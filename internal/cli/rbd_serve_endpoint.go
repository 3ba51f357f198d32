package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/rbd"
	"github.com/shoal-storage/shoal/rbd/nbd"
)

const nbdPort = "10809"

// endpoint is where an NBD server listens, and for whom.
type endpoint struct {
	socket, group string
	address       string
	tls           serverTLS
	insecure      bool

	// Set by prepare.
	resolved netip.AddrPort
	gid      int
}

func (e *endpoint) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&e.socket, "socket", "", "listen on the Unix socket at `PATH`, which only its owner may use")
	flags.StringVar(&e.group, "group", "", "let the members of `GROUP` use the socket too")
	flags.StringVar(&e.address, "listen", "", "listen on TCP at `[HOST:]PORT`; the default HOST is loopback, and port 0 picks one")
	e.tls.addFlags(cmd)
	flags.BoolVar(&e.insecure, "insecure", false, "listen beyond loopback without TLS: whoever can connect has the image")
}

func (e *endpoint) check() error {
	if err := e.tls.check(); err != nil {
		return err
	}
	switch {
	case (e.socket == "") == (e.address == ""):
		return errors.New("give either --socket PATH or --listen [HOST:]PORT")
	case e.group != "" && e.socket == "":
		return errors.New("--group is for --socket")
	case e.insecure && (e.tls.given() || e.socket != ""):
		return errors.New("--insecure is for --listen without TLS")
	case e.address != "":
		_, _, err := splitListen(e.address, nbdPort)
		return err
	}
	return nil
}

// splitListen reads PORT, :PORT, HOST or HOST:PORT.
func splitListen(address, usualPort string) (host string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		if host, digits = strings.Trim(address, "[]"), usualPort; strings.Trim(address, "-0123456789") == "" {
			host, digits = "", address
		}
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("--listen: %q is not [HOST:]PORT with a port from 0 to 65535, such as %s or 10.0.0.5:%[2]s", address, usualPort)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return host, uint16(n), nil
}

// prepare does all that can fail before listening, and returns the server's options.
func (e *endpoint) prepare(ctx context.Context) (opts []nbd.Option, err error) {
	if e.socket != "" {
		err = e.prepareSocket()
	} else {
		err = e.prepareTCP(ctx)
	}
	if err != nil || !e.tls.given() {
		return nil, err
	}
	config, err := e.tls.load()
	if err != nil {
		return nil, err
	}
	if config.ClientCAs == nil && e.socket == "" {
		notef("clients are not checked, so whoever can connect has the image; to check them, give --tls DIR with a ca-cert.pem in it")
	}
	return []nbd.Option{nbd.WithTLS(config)}, nil
}

func (e *endpoint) prepareSocket() (err error) {
	if e.group == "" {
		return nil
	}
	if e.gid, err = strconv.Atoi(e.group); err == nil && e.gid >= 0 {
		return nil
	}
	group, err := user.LookupGroup(e.group)
	if err == nil {
		e.gid, err = strconv.Atoi(group.Gid)
	}
	if err != nil {
		return fmt.Errorf("--group: %w; a group's number will do as well", err)
	}
	return nil
}

// prepareTCP resolves the host once, so that the address checked is the one bound.
func (e *endpoint) prepareTCP(ctx context.Context) error {
	host, port, err := splitListen(e.address, nbdPort)
	if err != nil {
		return err
	}
	addr, err := netip.ParseAddr(host)
	if err != nil {
		addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		addr = addrs[0]
	}
	e.resolved = netip.AddrPortFrom(addr.Unmap(), port)
	if !addr.IsLoopback() && !e.tls.given() && !e.insecure {
		return usageError{fmt.Errorf("%v is not loopback, and NBD has no protection of its own; give --tls DIR, or --insecure on a network that you trust", addr.Unmap())}
	}
	return nil
}

func (e *endpoint) listen(ctx context.Context) (net.Listener, error) {
	if e.socket == "" {
		network := "tcp"
		if e.resolved.Addr().Is4() {
			network = "tcp4" // Or 0.0.0.0 would take in IPv6.
		}
		return new(net.ListenConfig).Listen(ctx, network, e.resolved.String())
	}
	path := e.socket
	if path[0] == '@' {
		path = "./" + path
	}
	l, err := nbd.ListenUnix(ctx, path)
	if err != nil || e.group == "" {
		return l, err
	}
	if err = os.Lchown(path, -1, e.gid); err == nil {
		err = os.Chmod(path, 0o660)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--group: %w", err), l.Close())
	}
	return l, nil
}

// heldBy reports whether an owner is a server whose leaving frees the address.
func (e *endpoint) heldBy(owner rbd.Holder) bool {
	host, _ := os.Hostname() // If that fails, it did for the owner too.
	text, isServer := strings.CutPrefix(owner.Label, serverLabel)
	at, err := url.Parse(text)
	if !isServer || err != nil || owner.Host != host {
		return false
	}
	if e.socket != "" {
		ours, err := os.Stat(e.socket)
		theirs, theirErr := os.Stat(at.Query().Get("socket"))
		return err == nil && theirErr == nil && os.SameFile(ours, theirs)
	}
	theirs, err := netip.ParseAddrPort(at.Host)
	if err != nil || theirs.Port() != e.resolved.Port() {
		return false
	}
	addr := theirs.Addr()
	return addr == e.resolved.Addr() || addr.IsUnspecified() && (addr.Is6() || e.resolved.Addr().Is4())
}

// tryBeside does to a scratch file what listen will do to a socket that is still another's.
func (e *endpoint) tryBeside() error {
	if e.socket == "" {
		return nil
	}
	f, err := os.CreateTemp(filepath.Dir(e.socket), ".shoal")
	if err != nil {
		return fmt.Errorf("--socket: %w", err)
	}
	if e.group != "" {
		if err = f.Chown(-1, e.gid); err != nil {
			err = fmt.Errorf("--group: %w", err)
		}
	}
	return errors.Join(err, f.Close(), os.Remove(f.Name()))
}

func (e *endpoint) url(l net.Listener) string {
	if addr, ok := l.Addr().(*net.TCPAddr); ok {
		e.resolved = netip.AddrPortFrom(e.resolved.Addr(), uint16(addr.Port))
	}
	return e.String()
}

// String is the URL, as qemu and libnbd read it.
func (e *endpoint) String() string {
	scheme := "nbd"
	if e.tls.given() {
		scheme = "nbds"
	}
	if e.socket == "" {
		return scheme + "://" + e.resolved.String()
	}
	path, err := filepath.Abs(e.socket)
	if err != nil {
		path = e.socket
	}
	return scheme + "+unix:///?socket=" + strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(path))
}
