//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shoal-storage/shoal/internal/units"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

type options struct {
	rows       []row
	checks     []check
	media      []string // BlueStore's settings to try. With none, Ceph is not run.
	runs       int
	duration   time.Duration // Of one row.
	uploadTime time.Duration // Of each crowd of uploaders.
	shoal      string
	parent     string // The folder in which the clusters are made.
	osdSize    int64  // For the rows with three copies.
	shrink     int64  // Divides the data sets and the long waits.

	fileTools   []fileTool
	fileSystems []string      // On which they are run.
	limit       time.Duration // Of one of them.
	bonnieFiles int64         // In 1,024s.
}

func parseOptions(args []string, help io.Writer) (options, error) {
	o := options{osdSize: 8 * gib}
	flags := flag.NewFlagSet("compare", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	alone := flags.Bool("alone", false, "measure Shoal alone")
	media := flags.String("media", "ssd hdd", "BlueStore's `settings` to try")
	seconds := flags.Int("seconds", 8, "seconds for each row")
	uploadSeconds := flags.Int("upload-seconds", 300, "seconds for each crowd of S3 uploaders")
	systems := flags.String("systems", "shoal s3fs cephfs", "the file `systems` on which to run postmark, ls and bonnie++")
	limit := flags.Int("limit", 900, "`seconds` after which postmark, ls or bonnie++ is stopped, and gives a bound")
	flags.Int64Var(&o.bonnieFiles, "bonnie-files", 16, "bonnie++ makes `N` times 1,024 files")
	flags.IntVar(&o.runs, "runs", 3, "runs of each system")
	flags.StringVar(&o.shoal, "shoal", "bin/shoal", "the `binary` to measure")
	flags.StringVar(&o.parent, "dir", "/var/tmp", "a `folder` on the disk to measure")
	flags.Int64Var(&o.shrink, "shrink", 1, "divide data sets and long waits by `N`, to try the benchmark itself out")
	flags.Func("osd-size", "the `size` of each OSD for the rows with three copies (default 8G)", func(text string) (err error) {
		o.osdSize, err = units.Parse(text)
		return err
	})

	// Flags and names may come in any order.
	var names []string
	for {
		err := flags.Parse(args)
		if errors.Is(err, flag.ErrHelp) {
			fmt.Fprintf(help, "Usage: go run ./internal/compare [flags] [NAME...]\n\n%s\n\n", choices())
			flags.SetOutput(help)
			flags.PrintDefaults()
		}
		if err != nil {
			return o, fmt.Errorf("%w; -h lists the flags", err)
		}
		if flags.NArg() == 0 {
			break
		}
		names, args = append(names, flags.Arg(0)), flags.Args()[1:]
	}

	switch {
	case o.runs < 1:
		return o, errors.New("-runs must be at least 1")
	case *seconds < 1 || *seconds > 600:
		return o, errors.New("-seconds must be from 1 to 600")
	case *uploadSeconds < 1 || *uploadSeconds > 1200:
		return o, errors.New("-upload-seconds must be from 1 to 1200")
	case *limit < 1 || *limit > 1500:
		return o, errors.New("-limit must be from 1 to 1500")
	case o.bonnieFiles < 1 || o.bonnieFiles > 128:
		return o, errors.New("-bonnie-files must be from 1 to 128")
	case o.shrink < 1 || o.shrink > 100:
		return o, errors.New("-shrink must be from 1 to 100")
	case o.osdSize < gib || o.osdSize > 1024*gib:
		return o, errors.New("-osd-size must be from 1G to 1T")
	}
	o.duration, o.uploadTime = time.Duration(*seconds)*time.Second, time.Duration(*uploadSeconds)*time.Second
	for m := range strings.FieldsSeq(*media) {
		if m != "ssd" && m != "hdd" {
			return o, fmt.Errorf("-media takes ssd and hdd, not %q", m)
		}
		if !slices.Contains(o.media, m) {
			o.media = append(o.media, m)
		}
	}
	o.limit = time.Duration(*limit) * time.Second
	if *alone {
		o.media, *systems = nil, shoalName
	}
	err := errors.Join(o.choose(names), o.chooseFileSystems(strings.Fields(*systems)))
	if len(o.rows) == 0 && !o.usesFileSystem(cephFSName) {
		o.media = nil
	}
	return o, err
}

func (o *options) chooseFileSystems(names []string) error {
	for _, system := range allFileSystems {
		named := len(names)
		names = slices.DeleteFunc(names, func(name string) bool { return strings.EqualFold(name, system) })
		if len(names) < named && (system != cephFSName || len(o.media) > 0) {
			o.fileSystems = append(o.fileSystems, system)
		}
	}
	if len(names) > 0 || len(o.fileSystems) == 0 {
		return errors.New("-systems takes one or more of shoal, s3fs and cephfs, and the last needs -media")
	}
	return nil
}

// choose selects rows and checks, which keep their own order.
func (o *options) choose(names []string) error {
	unknown := slices.Clone(names)
	chosen := func(aliases ...string) bool {
		matches := func(name string) bool { return slices.Contains(aliases, name) }
		unknown = slices.DeleteFunc(unknown, matches)
		return len(names) == 0 || slices.ContainsFunc(names, matches)
	}
	for _, r := range allRows {
		if chosen(append(groups(r.name), r.name, r.group(), "table")...) {
			o.rows = append(o.rows, r)
		}
	}
	for _, c := range allChecks {
		if chosen(append(groups(c.name), c.name, c.group())...) {
			o.checks = append(o.checks, c)
		}
	}
	for _, t := range o.allFileTools() {
		if chosen(append(groups(t.name), t.name, "fs-tools")...) {
			o.fileTools = append(o.fileTools, t)
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("no row or check is called %q\n%s", unknown[0], choices())
	}
	return nil
}

// groups gives the beginnings of a name that select it along with others.
func groups(name string) (groups []string) {
	for _, group := range []string{"s3", "s3-uploaders", "fs", "fs-postmark", "fs-bonnie"} {
		if strings.HasPrefix(name, group+"-") {
			groups = append(groups, group)
		}
	}
	return groups
}

func choices() string {
	var s strings.Builder
	s.WriteString("A name is a row, a check, the group before a colon, table for all rows,\ns3, s3-uploaders, fs, fs-postmark or fs-bonnie:")
	group := ""
	list := func(in, name string) {
		if in != group {
			group = in
			s.WriteString("\n  " + group + ":")
		}
		s.WriteString(" " + name)
	}
	for _, r := range allRows {
		list(r.group(), r.name)
	}
	for _, c := range allChecks {
		list(c.group(), c.name)
	}
	for _, t := range (options{shrink: 1}).allFileTools() {
		list("fs-tools", t.name)
	}
	return s.String()
}
