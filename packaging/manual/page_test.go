package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestHelpStaysText(t *testing.T) {
	root := &cobra.Command{Use: "shoal"}
	cmd := &cobra.Command{
		Use: "put FILE|-", Short: "Store", Run: func(*cobra.Command, []string) {},
		Long:    ".so is no request\n'nor this, nor \\fB\n.this\n\n  a   table",
		Example: "  shoal put --size '1 G' ~/x",
	}
	cmd.Flags().String("size", "4G", "its `SIZE`")
	root.AddCommand(cmd)
	got := string(page(cmd, edition{"1.0.0+git1", "2026-01-02"}))
	for _, want := range []string{
		`.TH "SHOAL\-PUT" 1 "2026-01-02" "Shoal 1.0.0"`,
		"\n\\&.so is no request\n\\(aqnor this, nor \\efB\n\\&.this\n",
		".nf\n  a   table\n.fi\n",
		"\\fB\\-\\-size SIZE\\fR\nits SIZE (default \"4G\")\n",
		`shoal put \-\-size \(aq1 G\(aq \(ti/x`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the page lacks %q:\n%s", want, got)
		}
	}
}
