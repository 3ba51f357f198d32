package provision

import (
	"errors"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/rados"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

// files gives the contents of all that is under dir, by relative path.
func files(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			all[path] = string(must(os.ReadFile(filepath.Join(dir, path))))
		}
		return err
	}))
	return all
}

// verify loads every daemon's conf file and compares it with l.
func verify(t *testing.T, l *Layout) {
	t.Helper()
	for id := range rados.MonID(l.Mons) {
		m := must(conf.LoadMon(l.MonDir(id)))
		if m.Cluster != l.Cluster || m.ID != id || m.Wire != l.Wire || len(m.Monitors) != l.Mons ||
			m.Listen != l.Monitors[id] || m.Monitors[id].Addr != m.Listen {
			t.Errorf("mon.%d has %+v", id, m)
		}
	}
	hosts := map[string]bool{}
	for id := range rados.OSDID(l.OSDs) {
		o := must(conf.LoadOSD(l.OSDDir(id)))
		if o.Cluster != l.Cluster || o.ID != id || o.Size != l.OSDSize || o.Device != l.DevicePath(id) ||
			o.Listen != "127.0.0.1:0" || !slices.Equal(o.Monitors, l.Monitors) || hosts[o.Host] {
			t.Errorf("osd.%d has %+v", id, o)
		}
		hosts[o.Host] = true
	}
}

func TestCreate(t *testing.T) {
	t.Chdir(t.TempDir())
	l := must(Create(filepath.Join("new", "my lab"), Spec{}))
	if l.Spec != (Spec{3, 3, 4 << 30, rados.WireSecure}) || !filepath.IsAbs(l.Dir) || !must(os.Stat(l.RunDir())).IsDir() {
		t.Fatalf("%+v", l)
	}
	verify(t, l)
	check(t, l.WriteConf())
	c := must(conf.LoadClient(l.ConfPath()))
	if c.Keys.Identity().Role != auth.Admin || c.Keys.Cluster() != l.Cluster || !slices.Equal(c.Monitors, l.Monitors) {
		t.Fatalf("%+v", c)
	}

	names := slices.Sorted(maps.Keys(files(t, l.Dir)))
	want := "lab.conf mon.0/mon.conf mon.1/mon.conf mon.2/mon.conf osd.0/osd.conf osd.1/osd.conf osd.2/osd.conf shoal.conf"
	if got := strings.Join(names, " "); got != want {
		t.Fatal(got)
	}
	for _, name := range names {
		if mode := must(os.Stat(filepath.Join(l.Dir, name))).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", name, mode)
		}
	}
}

func TestSettingsAreKept(t *testing.T) {
	dir := t.TempDir()
	spec := Spec{Mons: 5, OSDs: 2, OSDSize: 300<<20 + 1, Wire: rados.WireCRC}
	l := must(Create(dir, spec))
	if _, err := os.Stat(l.ConfPath()); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the client's conf file is there before WriteConf: %v", err)
	}
	check(t, l.WriteConf())
	before := files(t, dir)
	for _, again := range []*Layout{must(Load(dir)), must(Create(dir, Spec{})), must(Create(dir, spec))} {
		check(t, again.WriteConf())
		if again.Spec != spec || !reflect.DeepEqual(again, l) {
			t.Fatalf("%+v", again)
		}
	}
	for other, text := range map[Spec]string{
		{Mons: 3}: "5 monitors, not 3", {OSDs: 3}: "2 OSDs, not 3", {OSDSize: 1 << 30}: "not 1GiB", {Wire: rados.WireSecure}: "crc, not secure",
	} {
		_, err := Create(dir, other)
		wantText(t, err, text)
	}
	if !maps.Equal(files(t, dir), before) {
		t.Fatal("files changed")
	}

	moved := filepath.Join(t.TempDir(), "moved")
	check(t, os.Rename(dir, moved))
	verify(t, must(Load(moved)))
}

func TestInterruptedCreateIsCompleted(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "run"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, conf.TempPrefix+"123"), []byte("moni"), 0o600))
	first := must(begin(dir, Spec{}))
	check(t, first.writeMon(0))
	check(t, os.Mkdir(first.MonDir(1), 0o700))
	l := must(Create(dir, Spec{}))
	if !reflect.DeepEqual(l, first) {
		t.Fatalf("%+v became %+v", first, l)
	}
	verify(t, l)
}

func TestWipedMonitorGetsNoNewKey(t *testing.T) {
	l := must(Create(t.TempDir(), Spec{}))
	check(t, l.WriteConf())
	check(t, os.RemoveAll(l.MonDir(1)))
	must(Create(l.Dir, Spec{}))
	if _, err := conf.LoadMon(l.MonDir(1)); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
}

func TestAddOSD(t *testing.T) {
	spec := Spec{Mons: 1, OSDs: 1}
	dir := must(Create(t.TempDir(), spec)).Dir
	l := must(Load(dir))
	if first, second := must(l.AddOSD()), must(l.AddOSD()); first != 1 || second != 2 {
		t.Fatal(first, second)
	}
	verify(t, l)
	check(t, os.Mkdir(l.OSDDir(3), 0o700))
	_, err := l.AddOSD()
	wantText(t, err, "not part of the cluster")
	if l = must(Create(dir, spec)); l.OSDs != 3 {
		t.Fatal(l.OSDs)
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	dir := t.TempDir()
	notes := filepath.Join(dir, "notes.txt")
	check(t, os.WriteFile(notes, []byte("mine"), 0o600))
	for spec, text := range map[Spec]string{
		{Mons: 2}: "1, 3 or 5", {Mons: -1}: "1, 3 or 5", {OSDs: -1}: "1 to 256", {OSDs: 257}: "1 to 256",
		{OSDSize: 4}: "at least 256 MiB", {Wire: "plain"}: "secure or crc",
	} {
		_, err := Create(filepath.Join(dir, "lab"), spec)
		wantText(t, err, text)
	}
	for path, text := range map[string]string{dir: `holds "notes.txt"`, notes: "is a file", "": "no name"} {
		_, err := Create(path, Spec{})
		wantText(t, err, text)
	}
	if _, err := Load(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
	if entries := must(os.ReadDir(dir)); len(entries) != 1 {
		t.Fatal(entries)
	}
}

func TestWriteConfReplacesAFileThatCannotWork(t *testing.T) {
	l, other := must(Create(t.TempDir(), Spec{})), must(Create(t.TempDir(), Spec{}))
	check(t, must(other.Admin()).Write(l.ConfPath()))
	check(t, l.WriteConf())
	if c := must(conf.LoadClient(l.ConfPath())); c.Keys.Cluster() != l.Cluster {
		t.Fatal(c.Keys)
	}
}

func TestMonitorPorts(t *testing.T) {
	quiet := quietPorts(ephemeralRange())
	for _, addr := range must(freeAddresses(5)) {
		if at := netip.MustParseAddrPort(addr); !at.Addr().IsLoopback() || !slices.Contains(quiet, int(at.Port())) {
			t.Errorf("%s is not a quiet loopback address", addr)
		}
		defer must(net.Listen("tcp", addr)).Close()
	}
	if ports := quietPorts(32768, 60999); slices.Contains(ports, 32768) || slices.Contains(ports, 60999) || !slices.Contains(ports, 61000) {
		t.Error("the ephemeral range is not left out exactly")
	}
	if len(quietPorts(1024, 65535)) == 0 {
		t.Error("no ports where all are ephemeral")
	}
}
