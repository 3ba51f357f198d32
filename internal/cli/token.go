package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/conf"
	"github.com/shoal-storage/shoal/internal/monclient"
	"github.com/shoal-storage/shoal/internal/monproto"
)

func (a *app) token() *cobra.Command {
	return about(group("token", "Make, list or revoke the tokens with which hosts join", a.tokenCreate(), a.tokenLs(), a.tokenRevoke()),
		`See docs/deploy.md.`)
}

// onMonitors runs body with a client of the monitors alone.
func (a *app) onMonitors(body func(call, *monclient.Client) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		ctx, dog, stop := watch(cmd.Context(), a.timeout)
		defer stop()
		c, err := conf.LoadClient(a.conf)
		if err != nil {
			return err
		}
		mons := monclient.New(c.Monitors, c.Keys, nil)
		defer mons.Close()
		return body(call{ctx: ctx, dog: dog, args: args}, mons)
	}
}

// tokenID is how the monitors' logs name a token too.
func tokenID(t monproto.TokenInfo) string { return t.Public.String()[:8] }

type tokenReport struct {
	ID      string            `json:"id"`
	Role    monproto.JoinRole `json:"role"`
	Expires time.Time         `json:"expires"`
	State   string            `json:"state"` // unused, used or expired.
	UsedBy  string            `json:"used_by,omitempty"`
}

func reportToken(t monproto.TokenInfo, now int64) tokenReport {
	r := tokenReport{ID: tokenID(t), Role: t.Role, Expires: time.UnixMilli(t.Expires).UTC().Truncate(time.Second), State: "unused", UsedBy: t.UsedBy}
	if t.UsedBy != "" {
		r.State = "used"
	} else if now >= t.Expires {
		r.State = "expired"
	}
	return r
}

func (a *app) tokenCreate() *cobra.Command {
	type made struct {
		tokenReport
		Token string `json:"token"`
	}
	role, life := monproto.JoinAuto, monproto.DefaultTokenLife
	var out jsonDoc[made]
	cmd := a.jsonFlag(out, &cobra.Command{
		Use:   "create",
		Short: "Print the command with which one more host joins",
		Long: `Make a token that is good for one host, and print the command that uses it. With the
role mon, that host runs a monitor and gets an admin's key. With osd, its key can only
add its disks. auto is mon until the cluster has three monitors.`,
		RunE: a.onMonitors(func(c call, mons *monclient.Client) error {
			token, info, err := mons.CreateToken(c.ctx, role, life)
			if err != nil {
				return err
			}
			if a.json {
				return out.print(made{reportToken(info, 0), token.Text()})
			}
			notef("token %s is good for one host, within %v; keep it secret", tokenID(info), life)
			_, err = fmt.Println(joinCommand + token.Text())
			return err
		}),
	})
	choiceFlag(cmd, &role, "role", "what the host is to run", monproto.JoinAuto, monproto.JoinMon, monproto.JoinOSD)
	cmd.Flags().Var((*duration)(&life), "expires", "how long it is good for, up to 720h")
	return cmd
}

func (a *app) tokenLs() *cobra.Command {
	var out jsonDoc[[]tokenReport]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls",
		Short: "List the tokens, with those used or expired lately",
		RunE: a.onMonitors(func(c call, mons *monclient.Client) error {
			list, err := mons.Tokens(c.ctx)
			if err != nil {
				return err
			}
			reports := []tokenReport{}
			for _, t := range list.Tokens {
				reports = append(reports, reportToken(t, list.Now))
			}
			if a.json {
				return out.print(reports)
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "ID\tROLE\tSTATE\tEXPIRES\tHOST")
			for _, r := range reports {
				fmt.Fprintf(t, "%s\t%s\t%s\t%s\t%s\n", r.ID, r.Role, r.State, localTime(r.Expires), display(cmp.Or(r.UsedBy, "-")))
			}
			return t.Flush()
		}),
	})
}

func (a *app) tokenRevoke() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "Make a token useless",
		Long:  "Make a token useless. Give its ID, or the token itself. A host that has joined with it stays.",
		RunE: a.onMonitors(func(c call, mons *monclient.Client) error {
			list, err := mons.Tokens(c.ctx)
			if err != nil {
				return err
			}
			id := strings.ToLower(c.args[0])
			if len(id) != len(tokenID(monproto.TokenInfo{})) {
				token, err := readToken(c.ctx, c.args[0])
				if err != nil { // It may be most of a secret, so it is not repeated.
					return usageError{fmt.Errorf(`give a token's ID, which "shoal token ls" lists, or the whole token: %w`, err)}
				}
				id = tokenID(monproto.TokenInfo{Public: token.Public()})
			}
			i := slices.IndexFunc(list.Tokens, func(t monproto.TokenInfo) bool { return tokenID(t) == id })
			if i < 0 {
				return fmt.Errorf(`there is no token %q, or it was revoked already; "shoal token ls" lists them`, id)
			}
			if err := mons.RevokeToken(c.ctx, list.Tokens[i].Public); err != nil {
				return err
			}
			if notef("token %s is revoked", id); list.Tokens[i].UsedBy != "" {
				notef(`it was used already; "shoal host rm %s" removes that host`, list.Tokens[i].UsedBy)
			}
			return nil
		}),
	}
}
