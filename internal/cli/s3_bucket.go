package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/s3/catalog"
	"github.com/shoal-storage/shoal/librados"
)

func (a *app) s3Bucket() *cobra.Command {
	return group("bucket", "List a pool's buckets, and say who may use them",
		a.s3BucketLs(), a.s3BucketShare(), a.s3BucketUnshare(), a.s3BucketPublic(), a.s3BucketChown())
}

func adviseCatalog(err error, pool string) error {
	switch {
	case errors.Is(err, catalog.ErrNoBucket):
		return withStep(err, `"shoal s3 bucket ls %s" lists the buckets.`, pool)
	case errors.Is(err, catalog.ErrUnavailable):
		return withStep(err, `Check that the cluster is running ("shoal status"), or allow more time with --timeout.`)
	}
	return err
}

// keyRef is a key that a bucket names.
type keyRef struct {
	ID      string `json:"access_key"`
	Name    string `json:"name,omitempty"`
	Removed bool   `json:"removed"`
}

func (k keyRef) String() string {
	switch {
	case k.Removed:
		return display(k.ID) + " (removed)"
	case k.Name == "":
		return display(k.ID)
	}
	return display(k.Name)
}

type shareRow struct {
	keyRef
	Permissions []string `json:"permissions"`
}

type bucketRow struct {
	Name    string     `json:"name"`
	Created time.Time  `json:"created"`
	Owner   keyRef     `json:"owner"`
	Public  bool       `json:"public"`
	Shared  []shareRow `json:"shared"`
}

// keyNames is by id. It is nil for a caller that may not list the keys.
type keyNames map[string]string

func (n keyNames) ref(id string) keyRef { return keyRef{id, n[id], n != nil && n[id] == ""} }

func (n keyNames) row(b catalog.BucketInfo) bucketRow {
	row := bucketRow{b.Name, b.Created.UTC(), n.ref(b.Access.Owner), b.Access.Public, []shareRow{}}
	for _, g := range b.Access.Grants {
		share := shareRow{n.ref(g.Key), []string{}}
		for _, p := range []struct {
			bit  catalog.Permission
			word string
		}{{catalog.Read, "read"}, {catalog.Write, "write"}, {catalog.ReadACL, "read-acl"}, {catalog.WriteACL, "write-acl"}} {
			if g.Permission&p.bit != 0 {
				share.Permissions = append(share.Permissions, p.word)
			}
		}
		row.Shared = append(row.Shared, share)
	}
	return row
}

func (a *app) s3BucketLs() *cobra.Command {
	var out jsonDoc[[]bucketRow]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls POOL",
		Short: "List the buckets, with their owners and who else may use them",
		Long: `List the buckets, with their owners and who else may use them. Keys that were removed are
marked. A caller that may not read the S3 keys sees only their ids.`,
		RunE: a.connected(func(c call) error {
			var buckets []catalog.BucketInfo
			err := a.withCatalog(c, c.args[0], catalog.Options{}, func(cat *catalog.Catalog) error {
				for b, err := range cat.Buckets(c.ctx, "", "") {
					if err != nil {
						return err
					}
					buckets = append(buckets, b)
				}
				return nil
			})
			if err != nil {
				return err
			}
			names, err := listKeyNames(c) // After the buckets, so that no new key is taken for a removed one.
			if err != nil {
				return err
			}
			rows := []bucketRow{}
			for _, b := range buckets {
				rows = append(rows, names.row(b))
			}
			if a.json {
				return out.print(rows)
			}
			return printBuckets(rows, c.args[0])
		}),
	})
}

func listKeyNames(c call) (names keyNames, _ error) {
	keys, err := c.client.AccessKeys(c.ctx)
	if errors.Is(err, fs.ErrPermission) {
		return names, nil
	}
	names = keyNames{}
	for _, k := range keys {
		names[k.ID] = k.Name
	}
	return names, err
}

func printBuckets(rows []bucketRow, pool string) error {
	if len(rows) == 0 {
		notef(`pool %s has no buckets; an S3 client makes one through "shoal s3 serve %[1]s"`, pool)
		return nil
	}
	t := newTable(os.Stdout)
	fmt.Fprintln(t, "NAME\tOWNER\tCREATED\tPUBLIC\tSHARED WITH")
	for _, b := range rows {
		shares := []string{"-"}
		for i, s := range b.Shared {
			shares = append(shares[:i], s.String()+": "+strings.Join(s.Permissions, "+"))
		}
		fmt.Fprintf(t, "%s\t%v\t%s\t%s\t%s\n", display(b.Name), b.Owner, localTime(b.Created), yesNo(b.Public), strings.Join(shares, ", "))
	}
	if err := t.Flush(); err != nil {
		return err
	}
	if i := slices.IndexFunc(rows, func(b bucketRow) bool { return b.Owner.Removed }); i >= 0 {
		notef(`a bucket whose owner was removed keeps its objects; "shoal s3 bucket chown %s/%s S3KEY" gives it to another key`, pool, rows[i].Name)
	}
	return nil
}

// setAccess edits the bucket that the first argument names.
func (a *app) setAccess(c call, edit func(*catalog.Access) error) error {
	pool, name, _ := strings.Cut(c.args[0], "/")
	return a.withCatalog(c, pool, catalog.Options{}, func(cat *catalog.Catalog) error {
		if err := cat.Bucket(name, nil).SetAccess(c.ctx, edit); err != nil {
			return fmt.Errorf("change bucket %s: %w", display(c.args[0]), err)
		}
		return nil
	})
}

// setAccessFor is setAccess for the key that the second argument names.
func (a *app) setAccessFor(c call, edit func(*catalog.Access, librados.AccessKey) error) error {
	keys, err := c.client.AccessKeys(c.ctx)
	if err != nil {
		return err
	}
	key, err := findAccessKey(keys, c.args[1])
	if err != nil {
		return err
	}
	return a.setAccess(c, func(access *catalog.Access) error { return edit(access, key) })
}

func dropGrants(access *catalog.Access, id string) (found bool) {
	before := len(access.Grants)
	access.Grants = slices.DeleteFunc(access.Grants, func(g catalog.Grant) bool { return g.Key == id })
	return len(access.Grants) < before
}

func (a *app) s3BucketShare() *cobra.Command {
	var readOnly bool
	cmd := &cobra.Command{
		Use:   "share POOL/BUCKET S3KEY",
		Short: "Let another key read and write a bucket's objects",
		Long: `Let another key list, read, write and delete a bucket's objects, in place of whatever it
could do there before. It cannot delete the bucket, or share it further.

A bucket can be shared with up to 100 keys.`,
		Example: "  shoal s3 bucket share objects/photos bob\n  shoal s3 bucket share objects/photos backup --read-only",
		RunE: a.connected(func(c call) error {
			permission, words := catalog.Read|catalog.Write, "read and write"
			if readOnly {
				permission, words = catalog.Read, "only read"
			}
			err := a.setAccessFor(c, func(access *catalog.Access, key librados.AccessKey) error {
				if access.Owner == key.ID {
					return fmt.Errorf("%s owns it, and so may do everything", key.Name)
				}
				dropGrants(access, key.ID)
				access.Grants = append(access.Grants, catalog.Grant{Key: key.ID, Permission: permission})
				return nil
			})
			if err == nil {
				notef("%s may now %s bucket %s", c.args[1], words, c.args[0])
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "let it only list and read")
	return cmd
}

func (a *app) s3BucketUnshare() *cobra.Command {
	return &cobra.Command{
		Use:   "unshare POOL/BUCKET S3KEY",
		Short: "Stop sharing a bucket with a key",
		Long:  "Stop sharing a bucket with a key. A key that was removed is named by its id.",
		RunE: a.connected(func(c call) error {
			keys, err := c.client.AccessKeys(c.ctx)
			if err != nil {
				return err
			}
			key, unknown := findAccessKey(keys, c.args[1])
			if unknown != nil {
				key.ID = c.args[1]
			}
			var public bool
			err = a.setAccess(c, func(access *catalog.Access) error {
				switch public = access.Public; {
				case access.Owner == key.ID:
					return withStep(fmt.Errorf("%s owns it", display(c.args[1])), `"shoal s3 bucket chown" gives it to another key.`)
				case dropGrants(access, key.ID):
					return nil
				}
				return unknown // Repeating the command is harmless, and finishes one that was cut short.
			})
			if err != nil {
				return err
			}
			if notef("bucket %s is not shared with %s any more", c.args[0], c.args[1]); public {
				notef(`anyone can still read it, until "shoal s3 bucket public %s off"`, c.args[0])
			}
			return nil
		}),
	}
}

func (a *app) s3BucketPublic() *cobra.Command {
	return &cobra.Command{
		Use:   "public POOL/BUCKET on|off",
		Short: "Let anyone list and read a bucket, without a key",
		Args: cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
			return choice[string]{new(string), []string{"on", "off"}}.Set(args[1])
		}),
		RunE: a.connected(func(c call) error {
			on := c.args[1] == "on"
			err := a.setAccess(c, func(access *catalog.Access) error {
				access.Public = on
				return nil
			})
			switch {
			case err != nil:
			case on:
				notef("anyone who reaches a gateway may now list and read bucket %s", c.args[0])
			default:
				notef("bucket %s is now only for its owner and the keys that it is shared with", c.args[0])
			}
			return err
		}),
	}
}

func (a *app) s3BucketChown() *cobra.Command {
	return &cobra.Command{
		Use:   "chown POOL/BUCKET S3KEY",
		Short: "Give a bucket to another key",
		Long:  "Give a bucket to another key. The old owner keeps no access, and other keys keep theirs.",
		RunE: a.connected(func(c call) error {
			err := a.setAccessFor(c, func(access *catalog.Access, key librados.AccessKey) error {
				dropGrants(access, access.Owner)
				dropGrants(access, key.ID)
				access.Owner = key.ID
				return nil
			})
			if err == nil {
				notef("bucket %s now belongs to %s", c.args[0], c.args[1])
			}
			return err
		}),
	}
}

// bucketNames completes POOL/BUCKET.
func (a *app) bucketNames(ctx context.Context, client *librados.Client, typed string) (words []string) {
	poolName, prefix, inPool := strings.Cut(typed, "/")
	if !inPool {
		return a.names(ctx, client, typed, "/")
	}
	pool, err := client.Pool(ctx, poolName)
	if err != nil {
		return nil
	}
	cat, err := catalog.Open(pool, catalog.Options{Passive: true})
	if err != nil {
		return nil
	}
	defer cat.Close()
	for b, err := range cat.Buckets(ctx, prefix, "") {
		if err != nil || len(words) == maxCompletions {
			break
		}
		if completable(b.Name) {
			words = append(words, poolName+"/"+b.Name)
		}
	}
	return words
}
