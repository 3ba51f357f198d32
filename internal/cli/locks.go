package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) lock() *cobra.Command {
	return about(group("lock", "List and break the locks that programs hold", a.lockLs(), a.lockBreak()),
		`A lock belongs to a name, which needs no object. docs/library.md has the guarantees.`)
}

func (a *app) lockLs() *cobra.Command {
	type row struct {
		Session string  `json:"session"`
		Shared  bool    `json:"shared"`
		TTL     float64 `json:"ttl_seconds"`
		Label   string  `json:"label"`
		Exact   []byte  `json:"label_base64,omitempty"`
	}
	var out jsonDoc[[]row]
	return a.jsonFlag(out, a.onObject(&cobra.Command{
		Use:   "ls POOL/NAME",
		Short: "List the holders of a name's lock",
		Long: `List the holders of a name's lock. One that has died is listed until another wants
the lock, and has seen it unrenewed for its TTL.`,
	}, func(c call, pool *librados.Pool, name string) error {
		holders, err := pool.LockHolders(c.ctx, name)
		if err != nil {
			return err
		}
		if a.json {
			rows := []row{}
			for _, h := range holders {
				rows = append(rows, row{hexID(h.Session), h.Shared, h.TTL.Seconds(), h.Label, exact(h.Label)})
			}
			return out.print(rows)
		}
		if len(holders) == 0 {
			notef("nobody holds the lock of %s", display(c.args[0]))
			return nil
		}
		t := newTable(os.Stdout)
		fmt.Fprintln(t, "SESSION\tSHARED\tTTL\tHOLDER")
		for _, h := range holders {
			fmt.Fprintf(t, "%s\t%s\t%v\t%s\n", hexID(h.Session), yesNo(h.Shared), h.TTL, display(h.Label))
		}
		return t.Flush()
	}))
}

func (a *app) lockBreak() *cobra.Command {
	var session uint64
	cmd := a.onObject(&cobra.Command{
		Use:   "break POOL/NAME SESSION",
		Short: "Take a lock from its holder",
		Long: `Fence the session of a lock's holder, so that it can write no more, and free its
lock at once. A dead holder's lock needs no breaking: it runs out by itself.`,
	}, func(c call, pool *librados.Pool, name string) error {
		err := pool.BreakLock(c.ctx, name, rados.SessionID(session))
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w\n\"shoal lock ls\" lists the holders", err)
		} else if err == nil {
			notef("fenced session %s and broke its lock", hexID(session))
		}
		return err
	})
	cmd.Args = cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) (err error) {
		if session, err = strconv.ParseUint(args[1], 16, 64); err != nil {
			return fmt.Errorf(`%q is not a session; "shoal lock ls" shows them`, args[1])
		}
		return nil
	})
	return cmd
}
