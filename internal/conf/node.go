package conf

import (
	"encoding/hex"
	"path/filepath"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
)

// NodeFile is the name of the conf file in a host's folder.
const NodeFile = "node.conf"

// Node is what a host's daemons have in common. Only commands read it: each
// daemon's own file is complete.
type Node struct {
	Host      string
	Bind      string      // An IP address.
	Advertise string      // An IP address or a host name.
	Client    string      // The path of the host's client file.
	Secret    auth.Secret // Of the key in that file.
}

// LoadNode reads the conf file in a host's folder.
func LoadNode(dir string) (*Node, error) {
	d, err := load(filepath.Join(dir, NodeFile), `this host is in no cluster until "shoal cluster init" or "shoal cluster join"`)
	if err != nil {
		return nil, err
	}
	return readNode(d)
}

func readNode(d *document) (*Node, error) {
	d.expect([]string{"host", "bind", "advertise", "client", "secret"})
	n := &Node{Host: d.text("host", ""), Bind: d.text("bind", ""), Advertise: d.text("advertise", ""), Client: d.text("client", "")}
	d.check("host", clustermap.CheckKeyName(n.Host))
	secret, err := hex.DecodeString(d.text("secret", ""))
	if err != nil || len(secret) != len(n.Secret) {
		d.failf("secret", "secret must be %d hexadecimal digits", 2*len(n.Secret))
	}
	if copy(n.Secret[:], secret); d.err != nil {
		return nil, d.err
	}
	return n, nil
}

// Write stores n in a host's folder, atomically and for its owner alone.
func (n *Node) Write(dir string) error {
	var r render
	r.comment(`A host of a Shoal cluster. Keep this file private. "shoal cluster readdress" changes the addresses.`)
	set(&r, "host", n.Host)
	set(&r, "bind", n.Bind)
	set(&r, "advertise", n.Advertise)
	set(&r, "client", n.Client)
	set(&r, "secret", hex.EncodeToString(n.Secret[:]))
	return write(&r, filepath.Join(dir, NodeFile), readNode)
}
