package conf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/shoal-storage/shoal/internal/auth"
)

// ClientFile is the usual name of a client's conf file.
const ClientFile = "shoal.conf"

// Where a client's conf file is looked for first, and last.
const (
	ClientEnv        = "SHOAL_CONF"
	SystemClientFile = "/etc/shoal/" + ClientFile
)

// ErrNoClient says that there is no conf file to read. It does not match
// fs.ErrNotExist, which a client's callers take for an absent object.
var ErrNoClient = errors.New("no conf file")

// Client is all that a client needs to reach its cluster.
type Client struct {
	Monitors []string
	Keys     *auth.Keys
	Path     string // Where LoadClient found it.
}

// LoadClient reads the file at path. If that is empty it takes $SHOAL_CONF,
// else shoal/shoal.conf in the user's config folder, else /etc/shoal/shoal.conf.
// A folder stands for the shoal.conf in it.
func LoadClient(path string) (*Client, error) {
	advice := "a cluster writes it once it is serving"
	if path == "" {
		path, advice = os.Getenv(ClientEnv), "correct or unset $"+ClientEnv+", which names it"
	}
	if path == "" {
		var err error
		if path, err = search(defaultPaths()); err != nil {
			return nil, err
		}
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, ClientFile)
	}
	d, err := load(path, advice)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s", ErrNoClient, err.Error())
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("cannot read %s: %w; it holds a key, so use sudo, or get a file of your own from \"shoal key create\"", path, fs.ErrPermission)
	}
	if err != nil {
		return nil, err
	}
	c, err := readClient(d)
	if err != nil {
		return nil, err
	}
	c.Path = path
	return c, nil
}

func defaultPaths() []string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return []string{SystemClientFile}
	}
	return []string{filepath.Join(dir, "shoal", ClientFile), SystemClientFile}
}

// search stops at a file that may exist but cannot be seen: going on could
// lead to another cluster.
func search(paths []string) (string, error) {
	for _, path := range paths {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w at %s; name one with --conf or $%s, or start a cluster with \"shoal dev DIR\"",
		ErrNoClient, strings.Join(paths, " or "), ClientEnv)
}

// NewClient checks the two settings of a client's conf file, given as values.
func NewClient(monitors []string, key auth.Credentials) (*Client, error) {
	if err := CheckMonitors(monitors); err != nil {
		return nil, err
	}
	keys, err := key.Parse()
	if err != nil {
		return nil, err
	}
	return &Client{Monitors: monitors, Keys: keys}, nil
}

func readClient(d *document) (*Client, error) {
	if d.values["listen"] != nil && d.values["key"] != nil {
		d.failf("", "this is a daemon's conf file; a client needs %s", ClientFile)
	}
	d.expect([]string{"monitors", "key"})
	c := &Client{Monitors: d.monitors(), Keys: d.keys(auth.Client, auth.Admin, auth.Node)}
	if d.err != nil {
		return nil, d.err
	}
	return c, nil
}

// Write stores c at path, atomically and for its owner alone.
func (c *Client) Write(path string) error { return write(c.render(), path, readClient) }

// Create is Write for a file that must not exist.
func (c *Client) Create(path string) error {
	text, err := c.Text()
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err = cmp.Or(err, f.Sync(), f.Close(), SyncDir(filepath.Dir(path))); err != nil {
		_ = os.Remove(path) // The first error says more.
	}
	return err
}

// Text is what the file holds, the private key included.
func (c *Client) Text() ([]byte, error) {
	r := c.render()
	return r.text, r.err
}

func (c *Client) render() *render {
	var r render
	r.comment(fmt.Sprintf("Shoal cluster %v, as %v.", c.Keys.Cluster(), c.Keys.Identity()))
	r.comment("Keep this file private: whoever has it can use the cluster.")
	set(&r, "monitors", c.Monitors)
	r.key(c.Keys.Credentials())
	return &r
}
