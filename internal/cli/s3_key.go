package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/librados"
)

func (a *app) s3Key() *cobra.Command {
	return group("key", "Create, list, rotate and remove the keys of S3 clients", a.s3KeyCreate(), a.s3KeyLs(), a.s3KeyRotate(), a.s3KeyRm())
}

type accessKeyRow struct {
	Name    string    `json:"name"`
	ID      string    `json:"access_key"`
	Created time.Time `json:"created"`
}

func rowOfAccessKey(k librados.AccessKey) accessKeyRow {
	return accessKeyRow{k.Name, k.ID, k.Created.UTC()}
}

func (a *app) s3KeyCreate() *cobra.Command {
	return a.jsonFlag(secretJSON, &cobra.Command{
		Use:   "create NAME",
		Short: "Make a key for an S3 client, and print its id and secret",
		Long: `Make a key for an S3 client, and print its id and secret as the variables that most
clients read. No command shows the secret again. The key works at once at every gateway
of the cluster, where it can make buckets and reach those that are shared with it.

It needs no pool. The variables are AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.`,
		Example: "  shoal s3 key create alice\n  export $(shoal s3 key create ci)\n  shoal s3 key create app --json",
		Args:    cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error { return clustermap.CheckKeyName(args[0]) }),
		RunE: a.connected(func(c call) error {
			return a.issueSecret(c, "created S3 key %s", c.client.CreateAccessKey)
		}),
	})
}

func (a *app) s3KeyRotate() *cobra.Command {
	return a.jsonFlag(secretJSON, &cobra.Command{
		Use:   "rotate S3KEY",
		Short: "Give a key a new secret, and end the old one",
		Long: `Give a key a new secret, and print it. The key keeps its id and its buckets. The old
secret, and the URLs presigned with it, stop working: the command waits up to 2 seconds
for every gateway to know.`,
		RunE: a.connected(func(c call) error {
			return a.issueSecret(c, "gave S3 key %s a new secret; the old one no longer works", c.client.RotateAccessKey)
		}),
	})
}

type jsonSecret struct {
	accessKeyRow
	Secret string `json:"secret_key"`
}

var secretJSON jsonDoc[jsonSecret]

// issueSecret prints the key that issue returns. A secret that is lost on the way is no harm, since it can be replaced.
func (a *app) issueSecret(c call, done string, issue func(context.Context, string, ...librados.AccessKeyOption) (librados.AccessKey, error)) error {
	k, err := issue(c.ctx, c.args[0])
	if err != nil && c.ctx.Err() != nil {
		return withStep(err, `It may yet take effect, with a secret that nobody has; "shoal s3 key rotate" makes another.`)
	} else if err != nil {
		return err
	}
	signal.Ignore(syscall.SIGPIPE) // So that a closed pipe gets the advice too.
	if a.json {
		err = secretJSON.print(jsonSecret{rowOfAccessKey(k), k.Secret})
	} else {
		_, err = fmt.Printf("AWS_ACCESS_KEY_ID=%s\nAWS_SECRET_ACCESS_KEY=%s\n", k.ID, k.Secret)
	}
	if err != nil {
		return withStep(err, `The key has a secret that nobody has seen; "shoal s3 key rotate %s" makes another.`, k.Name)
	}
	notef(done, k.Name)
	return nil
}

func (a *app) s3KeyLs() *cobra.Command {
	var out jsonDoc[[]accessKeyRow]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls",
		Short: "List the keys, without their secrets",
		RunE: a.connected(func(c call) error {
			keys, err := c.client.AccessKeys(c.ctx)
			switch {
			case err != nil:
				return err
			case a.json:
				rows := []accessKeyRow{}
				for _, k := range keys {
					rows = append(rows, rowOfAccessKey(k))
				}
				return out.print(rows)
			case len(keys) == 0:
				notef(`there are no S3 keys; "shoal s3 key create" makes one`)
				return nil
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "NAME\tACCESS KEY\tCREATED")
			for _, k := range keys {
				fmt.Fprintf(t, "%s\t%s\t%s\n", display(k.Name), display(k.ID), localTime(k.Created))
			}
			return t.Flush()
		}),
	})
}

func (a *app) s3KeyRm() *cobra.Command {
	return &cobra.Command{
		Use:   "rm S3KEY",
		Short: "Remove a key, and keep its buckets",
		Long: `Remove a key for good. The command waits up to 2 seconds for every gateway to know.
The key's buckets stay, and "shoal s3 bucket chown" gives them to another. A new key of
the same name does not get them.

It does not ask.`,
		RunE: a.connected(func(c call) error {
			err := c.client.RemoveAccessKey(c.ctx, c.args[0])
			if err == nil {
				notef(`removed S3 key %s; any buckets of its own stay, and "shoal s3 bucket ls POOL" shows them`, c.args[0])
			}
			return err
		}),
	}
}

// findAccessKey takes a name or an id.
func findAccessKey(keys []librados.AccessKey, word string) (librados.AccessKey, error) {
	var names []string
	for _, k := range keys {
		if k.Name == word || k.ID == word {
			return k, nil
		}
		names = append(names, k.Name)
	}
	return librados.AccessKey{}, withStep(fmt.Errorf("there is no S3 key %q%s", word, suggest.Hint(word, names)), `"shoal s3 key ls" lists the keys.`)
}

func accessKeyNames(ctx context.Context, client *librados.Client) (names []string) {
	keys, _ := client.AccessKeys(ctx) // Completion has nowhere to report an error.
	for _, k := range keys {
		names = append(names, k.Name)
	}
	return names
}
