package s3client

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// isolate hides the user's own settings, and gives the path of the credentials file.
func isolate(t *testing.T) string {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	path := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", path)
	return path
}

func write(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestSettingsReachTheRequest(t *testing.T) {
	signatures := make(chan string, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { signatures <- r.Header.Get("Authorization") }))
	defer server.Close()
	write(t, isolate(t), "[default]\naws_access_key_id = USUAL\naws_secret_access_key = s\n[other]\nAWS_ACCESS_KEY_ID=OTHER\nAWS_SECRET_ACCESS_KEY=s\n")
	ca := filepath.Join(t.TempDir(), "ca")
	write(t, ca, "\ufeff"+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	expect := func(c Config, id, region string) {
		t.Helper()
		c.CAFile = ca
		client, err := New(c)
		if err == nil {
			_, err = client.BucketExists(t.Context(), "photos")
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := <-signatures; !strings.Contains(got, "="+id+"/") || !strings.Contains(got, "/"+region+"/") {
			t.Errorf("signed as %s, want %s in %s", got, id, region)
		}
	}
	expect(Config{}, "USUAL", "us-east-1")
	t.Setenv("AWS_ACCESS_KEY_ID", "SET")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "s")
	t.Setenv("AWS_REGION", "north")
	expect(Config{}, "SET", "north")
	expect(Config{Profile: "other", Region: "south"}, "OTHER", "south")
}

func TestBadSettings(t *testing.T) {
	const sound, local = "[default]\naws_access_key_id=a\naws_secret_access_key=hush\n", "https://127.0.0.1"
	for _, c := range []struct {
		Config
		file, want string
	}{
		{Config{}, sound, "no S3 endpoint"},
		{Config{Endpoint: "127.0.0.1:80"}, sound, "not a URL"},
		{Config{Endpoint: "http://a:hush@127.0.0.1"}, sound, "cannot hold a key"},
		{Config{Endpoint: local + "/photos"}, sound, "must end after"},
		{Config{Endpoint: local, CAFile: os.DevNull}, sound, "no certificate"},
		{Config{Endpoint: local, Profile: "other"}, sound, "needs both"},
		{Config{Endpoint: local}, "", "no S3 key"},
		{Config{Endpoint: local}, "[default]\nhush\n", "has a line"},
	} {
		if path := isolate(t); c.file != "" {
			write(t, path, c.file)
		}
		if _, err := New(c.Config); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%+v: got %v, want %q and no secret", c.Config, err, c.want)
		}
	}
}

func FuzzParseLocation(f *testing.F) {
	for text, want := range map[string]Location{
		"s3://photos": {"photos", ""}, "s3://photos/": {"photos", ""}, "s3://photos/a b%20//é": {"photos", "a b%20//é/"},
		"photos": {}, "s3://": {}, "s3://a": {}, "s3://host:80/b": {}, "s3://a:b@photos": {}, "s3://photos/\x1b": {}, "s3://photos/\xff": {},
	} {
		if got, err := ParseLocation(text); got != want || (err != nil) != (want == Location{}) {
			f.Errorf("%q: got %+v, %v", text, got, err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := ParseLocation(text); err == nil {
			if again, err := ParseLocation(l.String()); again != l {
				t.Errorf("%q reads back as %+v, %v", l, again, err)
			}
		}
	})
}
