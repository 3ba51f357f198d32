package conf

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/rados"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parseClient(data []byte) (*Client, error) {
	d, err := parse(ClientFile, data)
	if err != nil {
		return nil, err
	}
	return readClient(d)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var (
	ca       = must(auth.NewCA(rados.NewUUID()))
	monitors = []string{"10.0.0.1:7400", "[fd00::1]:7400", "nas.local:7400"}

	client = Client{Monitors: monitors, Keys: must(ca.Issue(auth.Identity{Role: auth.Admin, Name: "admin"}))}
	lab    = Lab{Monitors: monitors, OSDs: 4, OSDSize: 1 << 30, Wire: rados.WireCRC, CA: ca}
	mon    = Mon{
		Cluster: ca.Cluster(), ID: 2, Listen: ":7400", Wire: rados.WireCRC, Keys: must(ca.Issue(auth.MonIdentity(2))),
		Monitors: []clustermap.Mon{{ID: 0, Addr: monitors[0]}, {ID: 2, Addr: monitors[1]}},
	}
	osd = OSD{
		Cluster: ca.Cluster(), ID: 1, Listen: "127.0.0.1:0", Monitors: monitors, Device: "block", Size: 4 << 30,
		Host: "host1", Class: "ssd", Memory: 1 << 30, Keys: must(ca.Issue(auth.OSDIdentity(1))),
	}
)

// folder has a sample of every kind of file.
type folder string

func newFolder(t testing.TB) folder {
	dir := filepath.Join(t.TempDir(), "Données (copy 2)")
	check(t, os.Mkdir(dir, 0o700))
	check(t, errors.Join(client.Write(filepath.Join(dir, ClientFile)), mon.Write(dir), osd.Write(dir), lab.Write(dir)))
	return folder(dir)
}

func (f folder) path(name string) string { return filepath.Join(string(f), name) }
func (f folder) text(name string) string { return string(must(os.ReadFile(f.path(name)))) }

// load reads a file as if it held text.
func (f folder) load(t testing.TB, name, text string) (any, error) {
	check(t, os.WriteFile(f.path(name), []byte(text), 0o600))
	switch name {
	case MonFile:
		return LoadMon(string(f))
	case OSDFile:
		return LoadOSD(string(f))
	case LabFile:
		return LoadLab(string(f))
	}
	return LoadClient(f.path(name))
}

func TestFilesReadBack(t *testing.T) {
	f := newFolder(t)
	t.Chdir(filepath.Dir(string(f)))
	relative := filepath.Base(string(f))
	wantClient, wantOSD := client, osd
	wantClient.Path, wantOSD.Device, wantOSD.Index = f.path(ClientFile), f.path("block"), f.path("index")
	for _, pair := range [][2]any{
		{must(LoadClient(f.path(ClientFile))), &wantClient},
		{must(LoadClient(string(f))), &wantClient},
		{must(parseClient([]byte(f.text(ClientFile)))), &client},
		{must(NewClient(monitors, client.Keys.Credentials())), &client},
		{must(LoadMon(relative)), &mon},
		{must(LoadOSD(relative)), &wantOSD},
		{must(LoadLab(relative)), &lab},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %+v\nwant %+v", pair[0], pair[1])
		}
	}
}

func TestOSDDefaultsAndOddPaths(t *testing.T) {
	dir := t.TempDir()
	o := osd
	o.Device, o.Size, o.Class, o.Memory = filepath.Join(t.TempDir(), `it's a "disk" \n é`), 0, "", 0
	check(t, o.Write(dir))
	if got := must(LoadOSD(dir)); got.Device != o.Device || got.Size != 0 || got.Class != "" || got.Memory != DefaultMemory {
		t.Fatalf("%+v", got)
	}
}

func TestWriteIsPrivateAndWhole(t *testing.T) {
	f := newFolder(t)
	path, before := f.path(ClientFile), f.text(ClientFile)
	if err := (&Client{Monitors: []string{"no port"}, Keys: client.Keys}).Write(path); err == nil || f.text(ClientFile) != before {
		t.Fatalf("wrote a file that cannot be read: %v", err)
	}
	check(t, os.Mkdir(f.path("taken"), 0o700))
	if client.Write(f.path("taken")) == nil {
		t.Fatal("wrote over a folder")
	}
	if left := must(filepath.Glob(f.path(TempPrefix + "*"))); len(left) > 0 {
		t.Fatal(left)
	}
	check(t, os.Chmod(path, 0o644))
	check(t, client.Write(path))
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Fatal(mode)
	}
}

func TestClientSearchOrder(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, home)
	}
	user := filepath.Join(must(os.UserConfigDir()), "shoal", "shoal.conf")
	if got := defaultPaths(); !reflect.DeepEqual(got, []string{user, "/etc/shoal/shoal.conf"}) {
		t.Fatal(got)
	}
	named, fromEnv, missing := filepath.Join(home, "a.CONF"), filepath.Join(home, "b"), filepath.Join(home, "missing")
	check(t, os.MkdirAll(filepath.Dir(user), 0o700))
	check(t, errors.Join(client.Write(named), client.Write(fromEnv), client.Write(user)))
	for _, tc := range []struct{ arg, env, want string }{{named, fromEnv, named}, {"", fromEnv, fromEnv}, {"", "", user}} {
		t.Setenv("SHOAL_CONF", tc.env)
		if got := must(LoadClient(tc.arg)).Path; got != tc.want {
			t.Errorf("%+v gave %s", tc, got)
		}
	}

	// A file that is named and absent does not fall back to another cluster's.
	t.Setenv("SHOAL_CONF", missing)
	_, byEnv := LoadClient("")
	_, byName := LoadClient(missing)
	_, nowhere := search([]string{missing})
	for _, err := range []error{byEnv, byName, nowhere} {
		if !errors.Is(err, ErrNoClient) || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), missing) {
			t.Error(err)
		}
	}
	if got := must(search([]string{missing, named})); got != named {
		t.Error(got)
	}
}

// withLine replaces the line of a setting.
func withLine(text, setting, line string) string {
	return regexp.MustCompile(`(?m)^`+setting+` = (""".*?(?s:.*?)"""|.*)`).ReplaceAllLiteralString(text, line)
}

func keyLine(k *auth.Keys) string { return "key = '''" + string(k.Credentials()) + "'''" }

func TestMistakesNameLineAndCause(t *testing.T) {
	foreign := must(must(auth.NewCA(rados.NewUUID())).Issue(auth.OSDIdentity(1)))
	f := newFolder(t)
	for _, tc := range []struct{ file, setting, line, want string }{
		{ClientFile, "monitors", `moniters = ["a:1"]`, `:3: unknown setting "moniters"; did you mean "monitors"?`},
		{ClientFile, "monitors", `[global]`, `:3: unknown setting "global"; this file takes monitors, key`},
		{ClientFile, "monitors", `"\u001b[2J" = 1`, `:3: unknown setting "\x1b[2J"`},
		{ClientFile, "monitors", ``, `: the setting "monitors" is missing`},
		{ClientFile, "monitors", `monitors = []`, `:3: no monitor is listed`},
		{ClientFile, "monitors", `monitors = [7400]`, `:3: monitors must be a list of texts`},
		{ClientFile, "monitors", `monitors = ["nas"]`, `:3: address "nas" is not HOST:PORT`},
		{ClientFile, "monitors", `monitors = ["http://nas:1"]`, `:3: address "http://nas:1" is not HOST:PORT`},
		{ClientFile, "monitors", `monitors = ["nas:0"]`, `:3: address "nas:0" needs a port`},
		{ClientFile, "monitors", `monitors = ["nas:65536"]`, `:3: address "nas:65536" needs a port`},
		{ClientFile, "monitors", `monitors = ["a:1", "a:1"]`, `:3: monitor "a:1" is listed twice`},
		{ClientFile, "monitors", `monitors = nas:7400`, `:3: * name = "value"`},
		{ClientFile, "monitors", `monitors = [“a:1”]`, `:3: * curly quotes`},
		{ClientFile, "monitors", "monitors\u00a0= 'a:1'", `:3: * no-break space`},
		{ClientFile, "monitors", "```toml", `:3: * code fence`},
		{ClientFile, "monitors", "monitors = 'a:1'\nmonitors = 'b:1'", `:4: * already`},
		{ClientFile, "key", "key = \"\"\"\n-----BEGIN CERTIFICATE-----\nMIIB", `* may be cut short`},
		{ClientFile, "key", `key = "AQD8"`, `:4: the key is damaged`},
		{ClientFile, "key", keyLine(osd.Keys), `:4: this is the key of osd.1`},
		{ClientFile, "monitors", `listen = ":1"`, `: this is a daemon's conf file`},
		{OSDFile, "cluster", `cluster = "ceph"`, `:2: cluster must be 32 hexadecimal digits`},
		{OSDFile, "key", keyLine(foreign), `:2: * the key belongs to another cluster`},
		{OSDFile, "id", `id = 2`, `:3: id is 2, but the key is that of osd.1`},
		{OSDFile, "id", `id = 4294967297`, `:3: id must be a whole number`},
		{OSDFile, "device", `device = ""`, `:6: device is empty`},
		{OSDFile, "device", `device = 5`, `:6: device must be text in quotes`},
		{OSDFile, "device", `device = "C:\data"`, `:6: * 'single quotes'`},
		{OSDFile, "device", "device = 'donn\xe9es'", `:6: * save the file as UTF-8`},
		{OSDFile, "size", `size = "1,5G"`, `:7: size "1,5G" has a comma`},
		{OSDFile, "size", `size = 1.5`, `:7: size must be a size`},
		{OSDFile, "size", `size = -1`, `:7: size "-1" is negative`},
		{OSDFile, "memory", `memory = 512`, `:10: memory is 512 B`},
		{MonFile, "wire", `wire = "secure."`, `:6: wire mode "secure." is unknown`},
		{MonFile, "wire", `wire = "ｃｒｃ"`, `:6: * use secure or crc`},
		{MonFile, "monitors", `monitors = ["a:1"]`, `:5: monitor "a:1" is not ID=HOST:PORT`},
		{MonFile, "monitors", `monitors = ["0=a:1"]`, `:5: monitors does not list this one, mon.2`},
		{MonFile, "monitors", `monitors = ["2=a:1", "2=b:1"]`, `:5: mon.2 is listed twice`},
		{LabFile, "key", keyLine(client.Keys), `:7: the key is damaged`},
	} {
		good := f.text(tc.file)
		_, err := f.load(t, tc.file, withLine(good, tc.setting, tc.line))
		want := "^" + strings.ReplaceAll(regexp.QuoteMeta(f.path(tc.file)+tc.want), `\*`, ".*")
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) || strings.Contains(err.Error(), "MII") {
			t.Errorf("%.40q: got %v\nwant %s", tc.line, err, tc.want)
		}
		must(f.load(t, tc.file, good))
	}
}

func TestWhatIsNoConfFile(t *testing.T) {
	for text, want := range map[string]string{
		"": "no settings", "# only a comment\n": "no settings", "\x7fELF\x02\x01\x00\x00": "not text",
		strings.Repeat("#\n", maxFile): "larger than 1 MiB",
	} {
		if _, err := parseClient([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v", text, err)
		}
	}
	if _, err := parseClient([]byte("monitors = " + strings.Repeat("[", maxFile-20))); err == nil {
		t.Error("endless nesting passed")
	}
}

func TestAnotherUsersFileNamesTheWayOut(t *testing.T) {
	path := filepath.Join(t.TempDir(), ClientFile)
	if err := os.WriteFile(path, nil, 0); err != nil {
		t.Fatal(err)
	}
	if _, err := os.ReadFile(path); err == nil {
		t.Skip("this user reads every file")
	}
	if _, err := LoadClient(path); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "sudo") {
		t.Error(err)
	}
}

func FuzzFiles(f *testing.F) {
	samples := newFolder(f)
	for _, name := range []string{ClientFile, MonFile, OSDFile, LabFile} {
		f.Add([]byte(samples.text(name)))
	}
	f.Add([]byte("\xff\xfea\x00=\x001\x00"))
	f.Add([]byte("[[a.'b']]\nc = {d = 1979-05-27}\n\"\" = 1"))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := parse("f", data)
		errs := []error{err}
		if err == nil {
			copies := [4]document{*d, *d, *d, *d}
			_, asClient := readClient(&copies[0])
			_, asMon := readMon(&copies[1])
			_, asOSD := readOSD(&copies[2])
			_, asLab := readLab(&copies[3])
			errs = []error{asClient, asMon, asOSD, asLab}
		}
		for _, err := range errs {
			if err != nil && (!strings.HasPrefix(err.Error(), "f:") || strings.ContainsAny(err.Error(), "\x1b\r\n")) {
				t.Fatalf("%q", err)
			}
		}
	})
}

func TestALaterFormatIsRefused(t *testing.T) {
	f := newFolder(t)
	for _, file := range []string{ClientFile, MonFile, OSDFile, LabFile} {
		good := f.text(file)
		_, err := f.load(t, file, "novelty = true\nformat = 2\n"+good)
		if err == nil || !strings.Contains(err.Error(), file+":2: it has format 2 and this program reads 1") {
			t.Errorf("%s gives %v", file, err)
		}
		must(f.load(t, file, "format = 1\n"+good))
	}
}
