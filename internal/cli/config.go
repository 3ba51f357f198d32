package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/suggest"
	"github.com/shoal-storage/shoal/rados"
)

func (a *app) config() *cobra.Command {
	var table strings.Builder
	for _, s := range new(rados.Settings).List() {
		fmt.Fprintf(&table, "  %-15s %-9s %s\n", s.Name, s.Default, s.Help)
	}
	return about(group("config", "Show and change the cluster's settings", a.configLs(), a.configGet(), a.configSet(), a.configReset()),
		"These are the settings, with their defaults:\n\n"+table.String()+`
The monitors keep them, and a misspelt name is refused with the nearest one. A limit is a
size of at least 1 KiB, or "unlimited". A time needs a unit here (90s, 10m, 12h, 7d), or
is "never". Zero is refused for both. The others are "on" or "off". See
docs/detection.md#heartbeats for slow_ping, and docs/monitoring.md#addresses for
remote_metrics.`)
}

func settingNames() (names []string) {
	for _, s := range new(rados.Settings).List() {
		names = append(names, s.Name)
	}
	return names
}

// findSetting also takes a name that is written with dashes, as flags are.
func findSetting(settings rados.Settings, name string) (rados.Setting, error) {
	list := settings.List()
	if i := slices.IndexFunc(list, func(s rados.Setting) bool { return s.Name == strings.ReplaceAll(name, "-", "_") }); i >= 0 {
		return list[i], nil
	}
	hint := suggest.Hint(name, settingNames())
	if hint == "" {
		hint = "; the settings are " + strings.Join(settingNames(), ", ")
	}
	return rados.Setting{}, fmt.Errorf("there is no setting %.64q%s", name, hint)
}

func namesSetting(_ *cobra.Command, args []string) error {
	_, err := findSetting(rados.Settings{}, args[0])
	return err
}

// readSetting fetches the setting that the first argument names.
func readSetting(c call) (rados.Setting, error) {
	settings, err := c.client.Settings(c.ctx)
	if err != nil {
		return rados.Setting{}, err
	}
	return findSetting(settings, c.args[0])
}

func (a *app) configLs() *cobra.Command {
	var out jsonDoc[[]rados.Setting]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "ls",
		Short: "List the settings",
		Long:  `List the settings, each with the value in effect, its default and its meaning.`,
		RunE: a.connected(func(c call) error {
			settings, err := c.client.Settings(c.ctx)
			if err != nil {
				return err
			}
			if a.json {
				return out.print(settings.List())
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "SETTING\tVALUE\tDEFAULT\tMEANING")
			for _, s := range settings.List() {
				fmt.Fprintf(t, "%s\t%s\t%s\t%s\n", s.Name, s.Value, s.Default, s.Help)
			}
			return t.Flush()
		}),
	})
}

var settingJSON jsonDoc[rados.Setting]

func (a *app) configGet() *cobra.Command {
	return a.jsonFlag(settingJSON, &cobra.Command{
		Use:   "get SETTING",
		Short: "Print one setting",
		Long:  `Print a setting's value on stdout, and its default and meaning on stderr.`,
		Args:  cobra.MatchAll(argsOfUse, namesSetting),
		RunE: a.connected(func(c call) error {
			s, err := readSetting(c)
			if err != nil {
				return err
			}
			if a.json {
				return settingJSON.print(s)
			}
			notef("%s: %s (default %s)", s.Name, s.Help, s.Default)
			_, err = fmt.Println(s.Value)
			return err
		}),
	})
}

func (a *app) configSet() *cobra.Command {
	return a.previewFlags(settingJSON, &cobra.Command{
		Use:   "set SETTING VALUE",
		Short: "Change a setting, on all daemons and at once",
		Long: `Change a setting. It takes effect at once, also on work that is under way, and the
monitors keep it. A limit is a size per second, or "unlimited". A time has a unit
(90s, 10m, 12h, 7d), or is "never".

--dry-run shows what turning the balancer on would move (docs/pools.md#previews).`,
		Example: "  shoal config set recovery_limit 50M\n  shoal config set out_after never",
		Args:    cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error { return new(rados.Settings).Set(args[0], args[1]) }),
		RunE:    a.connected(func(c call) error { return a.setSetting(c, c.args[1]) }),
	})
}

func (a *app) configReset() *cobra.Command {
	return a.previewFlags(settingJSON, &cobra.Command{
		Use:   "reset SETTING",
		Short: "Give a setting its default again",
		Args:  cobra.MatchAll(argsOfUse, namesSetting),
		RunE: a.connected(func(c call) error {
			s, err := readSetting(c)
			if err != nil {
				return err
			}
			return a.setSetting(c, s.Default)
		}),
	})
}

// setSetting changes the setting that the first argument names.
func (a *app) setSetting(c call, value string) error {
	if a.dryRun {
		change, err := c.client.PreviewSetting(c.ctx, c.args[0], value)
		if err != nil {
			return err
		}
		return a.printChange(change, "")
	}
	if err := c.client.SetSetting(c.ctx, c.args[0], value); err != nil {
		return err
	}
	s, err := readSetting(c)
	if err != nil {
		return err
	}
	notef("%s is now %s", s.Name, s.Value)
	if a.json {
		return settingJSON.print(s)
	}
	return nil
}
