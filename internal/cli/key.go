package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) key() *cobra.Command {
	return about(group("key", "Create, list, cap and revoke the keys of clients and admins", a.keyCreate(), a.keyLs(), a.keySet(), a.keyRevoke()),
		`docs/security.md tells what a key reaches.`)
}

// keyRequest is the flags of key create.
type keyRequest struct {
	pools, namespaces []string
	readOnly, admin   bool
	gateway           bool
	out               string
}

func (r *keyRequest) check() error {
	switch {
	case r.out == "":
		return errors.New("--out is missing; it names the conf file to write, or - for stdout")
	case r.admin && (len(r.pools)+len(r.namespaces) > 0 || r.readOnly):
		return errors.New("an admin's key opens everything, so --admin goes without --pool, --namespace and --read-only")
	case r.gateway && (r.admin || r.readOnly || len(r.namespaces) > 0):
		return errors.New("a gateway writes a whole pool, so --s3-gateway goes with --pool, and without --admin, --namespace and --read-only")
	case !r.admin && len(r.pools) == 0:
		return errors.New("--pool is missing; it names a pool that the key opens")
	}
	return nil
}

func (r *keyRequest) grants() (grants []librados.Grant) {
	for _, pool := range distinct(r.pools) {
		if len(r.namespaces) == 0 {
			grants = append(grants, librados.Grant{Pool: pool, ReadOnly: r.readOnly})
		}
		for _, namespace := range distinct(r.namespaces) {
			grants = append(grants, librados.Grant{Pool: pool, Namespace: &namespace, ReadOnly: r.readOnly})
		}
	}
	return grants
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (a *app) keyCreate() *cobra.Command {
	var r keyRequest
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a key, and write a conf file that holds it",
		Long: `Make a key that opens some pools, or some namespaces of them, and write a client's
conf file with it. Only its owner can read that file, and it is the only copy of the
key: the cluster keeps just the public half. A file that exists is never replaced.

The file has mode 0600. --admin takes the place of --pool, --namespace and --read-only.
--s3-gateway goes with --pool alone.`,
		Example: `  shoal key create web --pool photos --out web.conf
  shoal key create backup --pool photos --pool vms --read-only --out backup.conf
  shoal key create alice --pool homes --namespace alice --out alice.conf
  shoal key create gateway --pool objects --s3-gateway --out gateway.conf
  shoal key create carol --admin --out carol.conf`,
		Args: cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
			if err := clustermap.CheckKeyName(args[0]); err != nil {
				return err
			}
			return r.check()
		}),
		RunE: a.connected(func(c call) error { return createKey(c, &r) }),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&r.pools, "pool", nil, "open this `POOL`; may be repeated")
	flags.StringArrayVarP(&r.namespaces, "namespace", "N", nil, "open only this `NAMESPACE` of each pool; may be repeated")
	flags.BoolVar(&r.readOnly, "read-only", false, "let the key read, list and watch, and change nothing")
	flags.BoolVar(&r.admin, "admin", false, "let the key do everything")
	flags.BoolVar(&r.gateway, "s3-gateway", false, "also let the key read the secrets of all S3 keys, as \"shoal s3 serve\" must")
	flags.StringVarP(&r.out, "out", "o", "", "write the conf `FILE` here, or with - to stdout")
	return cmd
}

func createKey(c call, r *keyRequest) error {
	name := c.args[0]
	if err := checkKeyFile(r.out); err != nil {
		return err
	}
	opts, opens := []librados.KeyOption{librados.KeyAdmin()}, "everything"
	if !r.admin {
		opts[0], opens = librados.KeyGrants(r.grants()...), describeGrants(r.grants())
	}
	if r.gateway {
		opts, opens = append(opts, librados.KeyS3Gateway()), opens+andS3Keys
	}
	config, err := c.client.CreateKey(c.ctx, name, opts...)
	if err != nil && c.ctx.Err() != nil {
		return fmt.Errorf("%w\nIf \"shoal key ls\" lists %s later, nobody has that key: revoke it", err, name)
	} else if err != nil {
		return err
	}
	if err := writeKeyFile(r.out, config); err != nil {
		return withdrawKey(c, name, fileError("write", r.out, err))
	}
	notef("created key %s, which opens %s", name, opens)
	return nil
}

// checkKeyFile finds the usual mistakes before there is a key to take back.
func checkKeyFile(path string) error {
	if path == "-" {
		return nil
	}
	_, err := os.Lstat(path)
	if err == nil {
		return fmt.Errorf("%s exists, and may hold the only copy of another key; remove it, or name another file", display(path))
	}
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(path))
	}
	if err != nil {
		return fileError("write", path, err)
	}
	return nil
}

func writeKeyFile(path string, config librados.Config) error {
	client, err := conf.NewClient(config.Monitors, auth.Credentials(config.Key))
	if err != nil {
		return err
	}
	if path != "-" {
		return client.Create(path)
	}
	// Without this, a closed pipe would end the process with the key still listed.
	signal.Ignore(syscall.SIGPIPE)
	text, err := client.Text()
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	return err
}

// withdrawWait bounds the revoking of a key that could not be saved, which outlasts an interrupt.
const withdrawWait = 10 * time.Second

func withdrawKey(c call, name string, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), withdrawWait)
	defer cancel()
	if err := c.client.RevokeKey(ctx, name); err != nil {
		return fmt.Errorf("%w\nThe key is still listed (%w); run \"shoal key revoke %s\"", cause, err, name)
	}
	return fmt.Errorf("%w; no key was kept", cause)
}

const andS3Keys = ", and the S3 keys"

func describeGrants(grants []librados.Grant) string {
	var parts []string
	for _, g := range grants {
		part := display(g.Pool)
		if g.Namespace != nil {
			part += " namespace " + display(*g.Namespace)
		}
		if g.ReadOnly {
			part += " (read-only)"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func (a *app) keyLs() *cobra.Command {
	type grant struct {
		Pool      string  `json:"pool"`
		Namespace *string `json:"namespace"` // Null for all of them.
		Exact     []byte  `json:"namespace_base64,omitempty"`
		ReadOnly  bool    `json:"read_only"`
	}
	type row struct {
		Name   string        `json:"name"`
		Role   rados.KeyRole `json:"role"`
		Host   string        `json:"host,omitempty"`
		Grants []grant       `json:"grants"`
		rados.Cap
		S3Gateway bool `json:"s3_gateway"`
	}
	var out jsonDoc[[]row]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls",
		Short: "List the keys",
		Long: `List the keys that are good, oldest first. The key in a lab's own shoal.conf is not among them.

In JSON, a "namespace" of null stands for all.`,
		RunE: a.connected(func(c call) error {
			keys, err := c.client.Keys(c.ctx)
			if err != nil {
				return err
			}
			if !a.json {
				return printKeys(keys)
			}
			rows := []row{}
			for _, k := range keys {
				grants := []grant{}
				for i, g := range k.Grants {
					if grants = append(grants, grant{Pool: g.Pool, Namespace: g.Namespace, ReadOnly: g.ReadOnly}); g.Namespace != nil {
						grants[i].Exact = exact(*g.Namespace)
					}
				}
				rows = append(rows, row{k.Name, k.Role, k.Host, grants, k.Cap, k.S3Gateway})
			}
			return out.print(rows)
		}),
	})
}

func printKeys(keys []librados.Key) error {
	if len(keys) == 0 {
		notef(`there are no keys; "shoal key create" makes one`)
		return nil
	}
	t := newTable(os.Stdout)
	fmt.Fprintln(t, "NAME\tROLE\tOPENS")
	for _, k := range keys {
		opens := describeGrants(k.Grants)
		switch {
		case k.Role == rados.KeyAdmin:
			opens = "everything"
		case k.Role == rados.KeyNode:
			opens = "no data; it adds the disks of its host"
		case k.S3Gateway && opens == "":
			opens = "only the S3 keys; its pools were removed"
		case k.S3Gateway:
			opens += andS3Keys
		case opens == "":
			opens = "nothing; its pools were removed"
		}
		fmt.Fprintf(t, "%s\t%s\t%s\n", display(k.Name), display(string(k.Role)), opens+describeCap(k.Cap))
	}
	return t.Flush()
}

func (a *app) keyRevoke() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Make a key useless for good",
		Long: `Make a key useless for good. The monitors and OSDs close its connections, and the
programs that use it get a permission error. Its name can be given to a new key.`,
		RunE: a.connected(func(c call) error {
			err := c.client.RevokeKey(c.ctx, c.args[0])
			if err == nil {
				notef("revoked key %s", c.args[0])
			}
			return err
		}),
	}
}
