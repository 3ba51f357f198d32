package cli

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/dashboard"
)

const dashboardPort = "8480"

type dashboardFlags struct {
	listen string
	tls    serverTLS
	hosts  []string
	step   duration
}

func (a *app) dashboard() *cobra.Command {
	f := &dashboardFlags{step: duration(time.Second)}
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve a web page that shows the cluster",
		Long: `Serve a web page with the cluster's health, OSDs, pools, images, load and events,
until Ctrl-C. The URL that it prints has a token: whoever has that sees all that
this key sees, and can run the speed test.

See docs/dashboard.md.`,
		Example: `  shoal dashboard
  shoal dashboard --listen 10.0.0.5:8480 --tls /etc/shoal/tls --host ops.example.com`,
		Args: cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error { return f.check() }),
		RunE: a.connected(func(c call) error {
			secure, err := f.tls.load()
			if err != nil {
				return err
			}
			config := dashboard.Config{Hosts: f.hosts, TLS: secure, Step: time.Duration(f.step), ErrorLog: log.New(noteWriter{}, "", 0)}
			l, name, err := f.bind(c.ctx)
			if err != nil {
				return err
			}
			config.Hosts = append(config.Hosts, name)
			server := dashboard.New(c.client, config)
			c.dog.pause()                  // It serves until a signal comes.
			signal.Ignore(syscall.SIGPIPE) // A reader such as head may leave once it has the URL.
			fmt.Println(server.URL(net.JoinHostPort(config.Hosts[0], strconv.Itoa(l.Addr().(*net.TCPAddr).Port))))
			return server.Serve(c.ctx, l)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:"+dashboardPort, "listen at `[HOST:]PORT`; the default HOST is loopback, and port 0 picks one")
	f.tls.addFlags(cmd)
	flags.StringArrayVar(&f.hosts, "host", nil, "also answer to this `NAME`, and put the first in the URL")
	flags.Var(&f.step, "speedtest-step", "how long the speed test measures each concurrency")
	return cmd
}

func (f *dashboardFlags) check() error {
	if err := f.tls.check(); err != nil {
		return err
	}
	for _, host := range f.hosts {
		if _, err := netip.ParseAddr(host); err != nil && (host == "" || strings.ContainsFunc(host, notInHostName)) {
			return fmt.Errorf("--host: %q is not a name or an address; give one such as ops.example.com, with no port", host)
		}
	}
	if time.Duration(f.step) > dashboard.MaxStep {
		return fmt.Errorf(`--speedtest-step is limited to %v; "shoal bench speedtest" takes longer steps`, dashboard.MaxStep)
	}
	_, _, err := splitListen(f.listen, dashboardPort)
	return err
}

func notInHostName(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.", r)
}

// bind listens, and returns the name under which a browser finds that address.
func (f *dashboardFlags) bind(ctx context.Context) (l net.Listener, name string, err error) {
	if l, name, err = listenForWeb(ctx, f.listen, dashboardPort); err != nil {
		return nil, "", err
	}
	bound := l.Addr().(*net.TCPAddr).IP
	if !bound.IsLoopback() && !f.tls.given() {
		notef("warning: %v is not loopback, so the token and all that the page shows cross the network in the clear; use an SSH tunnel, or %s", bound, tlsAdvice)
	}
	return l, name, nil
}

// noteWriter passes a log's lines to notef.
type noteWriter struct{}

func (noteWriter) Write(line []byte) (int, error) {
	notef("%s", strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}
