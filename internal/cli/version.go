package cli

import (
	"fmt"
	"os"
	"runtime"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/build"
	"github.com/shoal-storage/shoal/internal/formats"
)

func version() string { return build.Version() }

type versionReport struct {
	Version  string           `json:"version"`
	Commit   string           `json:"commit"`
	Go       string           `json:"go"`
	Platform string           `json:"platform"`
	Formats  []formats.Format `json:"formats"`
}

func (a *app) version() *cobra.Command {
	var out jsonDoc[versionReport]
	return a.jsonFlag(out, &cobra.Command{
		Use:   "version",
		Short: "Print this program's version, and those of its formats and protocols",
		Long: `Print this program's version, and those of the formats that it writes and the protocols
that it speaks. "shoal cluster versions" tells what the daemons run.`,
		RunE: func(*cobra.Command, []string) error {
			r := versionReport{version(), build.Commit(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, formats.All()}
			if a.json {
				return out.print(r)
			}
			fmt.Printf("shoal %s (%s, %s)\n", r.Version, r.Go, r.Platform)
			if r.Commit != "" {
				fmt.Println("commit", r.Commit)
			}
			t := newTable(os.Stdout)
			fmt.Fprintln(t, "\nFORMAT\tVERSION\tCOVERS")
			for _, f := range r.Formats {
				versions := strconv.Itoa(f.Version)
				if f.Oldest != 0 && f.Oldest != f.Version {
					versions = fmt.Sprintf("%d to %d", f.Oldest, f.Version)
				}
				fmt.Fprintf(t, "%s\t%s\t%s\n", f.Name, versions, f.Covers)
			}
			return t.Flush()
		},
	})
}
