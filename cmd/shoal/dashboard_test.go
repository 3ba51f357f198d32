//go:build linux

package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoal-storage/shoal/internal/testcert"
)

// dashboard starts one on a free port, and returns the URL that it prints.
func (l *testLab) dashboard(flags ...string) (*exec.Cmd, *url.URL) {
	l.t.Helper()
	cmd := l.command(append([]string{"dashboard", "--listen", "0"}, flags...)...)
	stdout, err := cmd.StdoutPipe()
	must(l.t, err)
	l.start(cmd)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		l.t.Fatalf("the dashboard printed no URL: %v: %s", cmd.Wait(), cmd.Stderr)
	}
	u, err := url.Parse(strings.TrimSpace(line))
	must(l.t, err)
	return cmd, u
}

func TestDashboardCommand(t *testing.T) {
	if testing.Short() {
		t.Skip("starts processes")
	}
	t.Parallel()
	l := startLab(t, "--mons", "1")
	status := func(client *http.Client, u *url.URL, token string) int {
		t.Helper()
		req, err := http.NewRequestWithContext(l.ctx, http.MethodGet, u.JoinPath("api/state").String(), nil)
		must(t, err)
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := client.Do(req)
		must(t, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	tokenOf := func(u *url.URL) string { return strings.TrimPrefix(u.Fragment, "token=") }

	first, plain := l.dashboard()
	if plain.Scheme != "http" || plain.Hostname() != "127.0.0.1" || status(new(http.Client), plain, tokenOf(plain)) != http.StatusOK {
		t.Errorf("%v does not serve on loopback", plain)
	}

	certs := testcert.Folder(t)
	ca, err := os.ReadFile(filepath.Join(certs, "ca-cert.pem"))
	must(t, err)
	must(t, os.Remove(filepath.Join(certs, "ca-cert.pem")))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	trusting := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	_, secure := l.dashboard("--tls", certs)
	if secure.Scheme != "https" || status(trusting, secure, tokenOf(secure)) != http.StatusOK {
		t.Errorf("%v does not serve with TLS", secure)
	}
	_, secure = l.dashboard("--tls-cert", filepath.Join(certs, "server-cert.pem"), "--tls-key", filepath.Join(certs, "server-key.pem"))
	if secure.Scheme != "https" || status(trusting, secure, tokenOf(secure)) != http.StatusOK {
		t.Errorf("%v does not serve with a pair of files", secure)
	}
	if got := status(trusting, secure, tokenOf(plain)); got != http.StatusUnauthorized {
		t.Errorf("another dashboard's token gives status %d", got)
	}

	for _, bad := range []struct {
		flag, value string
		status      int
		message     string
	}{
		{"--listen", plain.Host, 1, "0 picks a free one"},
		{"--listen", "70000", 2, "such as 8480"},
		{"--listen", "", 2, "--listen is empty"},
		{"--tls", "", 2, "--tls is empty"},
		{"--tls", t.TempDir(), 1, "server-cert.pem"},
		{"--host", "ops.test:80", 2, "with no port"},
		{"--speedtest-step", "1m", 2, "limited to 5s"},
		{"--speedtest-step", "0", 2, "--speedtest-step"},
	} {
		cmd := l.command("dashboard", "--listen", "0", bad.flag, bad.value)
		l.start(cmd)
		l.exits(cmd, bad.status, bad.message)
	}

	must(t, first.Process.Signal(syscall.SIGTERM))
	l.exits(first, 0, "")
	if notes := fmt.Sprint(first.Stderr); notes != "" {
		t.Errorf("on loopback it warns: %s", notes)
	}
}
