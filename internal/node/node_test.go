package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/conf"
)

var monitorTexts = map[string]string{
	"10.0.0.1": "10.0.0.1:7400", "10.0.0.1:9": "10.0.0.1:9", "fd00::1": "[fd00::1]:7400", "[FD00::1]": "[fd00::1]:7400",
	"[fd00::1]:9": "[fd00::1]:9", "node-1.example.net": "node-1.example.net:7400", "::ffff:10.0.0.1": "10.0.0.1:7400",
	"": "", "10.0.0.256": "", "0.0.0.0": "", "fe80::1": "", "a b": "", "a,b": "", "a:0": "", "a:http": "", "tcp://a": "",
}

func TestParseMonitor(t *testing.T) {
	for text, want := range monitorTexts {
		if got, err := ParseMonitor(text); (err == nil) != (want != "") || err == nil && got != want {
			t.Errorf("%q: got %q and %v", text, got, err)
		}
	}
}

func FuzzParseMonitor(f *testing.F) {
	for text := range monitorTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addr, err := ParseMonitor(text)
		if err != nil {
			return
		}
		if again, err := ParseMonitor(addr); err != nil || again != addr {
			t.Errorf("%q gives %q, and that %q and %v", text, addr, again, err)
		}
	})
}

func TestCreateTakesNothingOfAnothers(t *testing.T) {
	t.Setenv(conf.ClientEnv, "")
	theirs := filepath.Join(t.TempDir(), "notes")
	if err := os.WriteFile(theirs, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, s := range map[string]Settings{
		`holds "notes"`:      {Dir: filepath.Dir(theirs), Host: "a"},
		"would be replaced":  {Dir: t.TempDir(), Host: "a", Client: theirs},
		"needs another name": {Dir: t.TempDir(), Host: "default"},
	} {
		s.Advertise = "127.0.0.1"
		if _, err := Create(t.Context(), s, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSettingsMayChangeUntilTheHostHasAKey(t *testing.T) {
	t.Setenv(conf.ClientEnv, "")
	dir := t.TempDir()
	create := func(host string) (conf.Node, error) {
		n, err := Create(t.Context(), Settings{Dir: dir, Host: host, Address: Address{Bind: "127.0.0.1"}}, nil)
		if err != nil {
			return conf.Node{}, err
		}
		return n.Node, n.Close()
	}
	first, err := create("typo")
	second, again := create("a")
	if err != nil || again != nil || second.Host != "a" || second.Advertise != "127.0.0.1" || second.Secret != first.Secret {
		t.Fatal(second, err, again)
	}
	if err := os.WriteFile(second.Client, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := create("b"); err == nil || !strings.Contains(err.Error(), "cannot be renamed") {
		t.Error(err)
	}
}
