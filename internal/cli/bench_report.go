package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/bench"
)

// benchFiles are the paths that a run is written to. Each may be empty.
type benchFiles struct{ save, html, csv string }

func (f *benchFiles) check(cmd *cobra.Command) error {
	taken := map[string]string{}
	for _, file := range []struct{ flag, path string }{{"save", f.save}, {"html", f.html}, {"csv", f.csv}} {
		if !cmd.Flags().Changed(file.flag) {
			continue
		}
		path, _ := filepath.Abs(followLinks(file.path)) // If that fails, so does creating the file.
		if file.path == "-" {
			path = "-"
		}
		switch other, twice := taken[path]; {
		case twice:
			return fmt.Errorf("--%s and --%s name the same file", other, file.flag)
		case path == "-" && cmd.Flags().Changed("json"):
			return fmt.Errorf("--%s - and --json cannot share stdout", file.flag)
		case path == "-" && file.flag == "csv" && isTerminal(os.Stdout):
			return errors.New("--csv - would write compressed data to the terminal; give it a file, or pipe it into zstd -d")
		}
		taken[path] = file.flag
	}
	return nil
}

// benchOutputs are opened before a run, so that a bad path does not waste one.
type benchOutputs struct {
	save, html, csv *output
	log             *bench.OpLog
}

func (f *benchFiles) create(c call) (_ *benchOutputs, err error) {
	c.dog.pause()
	defer c.dog.resume()
	create := func(path string) (o *output) {
		if path != "" && err == nil {
			o, err = createOutput(c.ctx, path)
		}
		return o
	}
	o := &benchOutputs{save: create(f.save), html: create(f.html), csv: create(f.csv)}
	if err != nil {
		o.close()
		return nil, err
	}
	if o.csv != nil {
		o.log = bench.NewOpLog(&watchedWriter{w: o.csv, dog: c.dog})
	}
	return o, nil
}

func (o *benchOutputs) open() (files []*output) {
	for _, file := range []*output{o.save, o.html, o.csv} {
		if file != nil {
			files = append(files, file)
		}
	}
	return files
}

// takeStdout reports whether one of the files leaves no place for the table.
func (o *benchOutputs) takeStdout() bool {
	return slices.ContainsFunc(o.open(), func(file *output) bool { return file.file == os.Stdout })
}

func (o *benchOutputs) commit(r *bench.Report) (err error) {
	if o.log != nil {
		err = o.log.Close()
	}
	if o.save != nil && err == nil {
		err = runJSON.write(o.save, r)
	}
	if o.html != nil && err == nil {
		err = r.WriteHTML(o.html)
	}
	for _, file := range o.open() {
		if err == nil {
			err = file.commit()
		}
	}
	return err
}

func (o *benchOutputs) close() {
	for _, file := range o.open() {
		file.close()
	}
}

func printRow(w io.Writer, first string, cells []string) {
	fmt.Fprintln(w, first+"\t"+strings.Join(cells, "\t"))
}

func printHeads(w io.Writer, heads ...string) {
	fmt.Fprintln(w, strings.ToUpper(strings.Join(heads, "\t")))
}

func describeRun(r *bench.Report) string {
	return fmt.Sprintf("%s, on %s, for %s", display(r.Work()), display(r.Target()), r.Ending())
}

var runJSON jsonDoc[*bench.Report]

func (a *app) printRun(w io.Writer, r *bench.Report) error {
	if a.json {
		return runJSON.write(w, r)
	}
	t := newTable(w)
	fmt.Fprintf(t, "%s\n\n", describeRun(r))
	printHeads(t, append([]string{"op"}, bench.FigureHeads...)...)
	for _, o := range r.Rows() {
		printRow(t, o.Op, o.Cells())
	}
	if len(r.Generators) > 0 {
		fmt.Fprintln(t)
		printHeads(t, append([]string{"generator"}, bench.FigureHeads...)...)
	}
	for _, g := range r.Generators {
		if g.Lost == "" {
			printRow(t, display(g.Name), g.Cells())
		}
	}
	for _, g := range r.Generators {
		if g.Lost != "" {
			printRow(t, display(g.Name), []string{"lost: " + display(g.Lost)})
		}
	}
	for _, o := range r.ByOp {
		if len(o.Messages) > 0 {
			fmt.Fprintf(t, "\n%s of %s, starting with:\n", count(o.Errors, "error"), o.Op)
		}
		for _, message := range o.Messages {
			fmt.Fprintf(t, "  %s\n", display(message))
		}
	}
	return t.Flush()
}

func readRun(cmd *cobra.Command, path string) (*bench.Report, error) {
	f, _, err := openInput(cmd.Context(), path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r, err := await(cmd.Context(), func() (*bench.Report, error) { return bench.ReadReport(f) })
	if err != nil {
		return nil, fileError("read", path, err)
	}
	return r, nil
}

// onSavedRuns makes a command that prints something about the runs that its
// arguments name, and can write that as a page too.
func (a *app) onSavedRuns(p printer, cmd *cobra.Command, body func(runs []*bench.Report) (show, page func(io.Writer) error, err error)) *cobra.Command {
	var files benchFiles
	cmd.Flags().StringVar(&files.html, "html", "", "write a report with plots to `FILE`")
	cmd.Args = cobra.MatchAll(argsOfUse, func(cmd *cobra.Command, args []string) error {
		if len(args) == 2 && args[0] == "-" && args[1] == "-" {
			return errors.New("only one run can come from stdin")
		}
		for _, path := range args {
			run, runErr := os.Stat(path)
			if page, err := os.Stat(files.html); err == nil && runErr == nil && os.SameFile(run, page) {
				return fmt.Errorf("--html would replace the saved run %s", display(path))
			}
		}
		return files.check(cmd)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		runs := make([]*bench.Report, len(args))
		for i, path := range args {
			if runs[i], err = readRun(cmd, path); err != nil {
				return err
			}
		}
		show, page, err := body(runs)
		if err != nil {
			return err
		}
		if files.html != "" {
			out, err := createOutput(cmd.Context(), files.html)
			if err != nil {
				return err
			}
			defer out.close()
			if err := page(out); err != nil {
				return err
			}
			if err := out.commit(); err != nil || out.file == os.Stdout {
				return err
			}
		}
		return show(os.Stdout)
	}
	return a.jsonFlag(p, cmd)
}

func (a *app) benchReport() *cobra.Command {
	return a.onSavedRuns(runJSON, &cobra.Command{
		Use: "report FILE|-", Short: "Show a saved run again, or plot it",
		Example: "  shoal bench mixed photos --save run.json\n  shoal bench report run.json --html run.html",
	}, func(runs []*bench.Report) (show, page func(io.Writer) error, err error) {
		return func(w io.Writer) error { return a.printRun(w, runs[0]) }, runs[0].WriteHTML, nil
	})
}

func (a *app) benchCompare() *cobra.Command {
	var out jsonDoc[*bench.Comparison]
	return a.onSavedRuns(out, &cobra.Command{
		Use: "compare FILE|- FILE|-", Short: "Show what changed from one saved run to another",
		Example: "  shoal bench read photos --save before.json\n  shoal bench read photos --save after.json\n  shoal bench compare before.json after.json",
	}, func(runs []*bench.Report) (show, page func(io.Writer) error, err error) {
		before, after := runs[0], runs[1]
		c, err := bench.Compare(before, after)
		show = func(w io.Writer) error {
			if a.json {
				return out.write(w, c)
			}
			t := newTable(w)
			fmt.Fprintf(t, "before\t%s\nafter\t%s\n", describeRun(before), describeRun(after))
			for _, note := range c.Notes {
				fmt.Fprintf(t, "note\t%s\n", note)
			}
			fmt.Fprintln(t)
			printHeads(t, bench.ChangeHeads...)
			for _, change := range c.Changes {
				fmt.Fprintln(t, strings.Join(change.Cells(), "\t"))
			}
			return t.Flush()
		}
		return show, func(w io.Writer) error { return c.WriteHTML(w, before, after) }, err
	})
}
