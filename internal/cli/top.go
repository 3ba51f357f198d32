package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/rados"
)

var topViews = []string{"client", "image", "pool", "osd"}

const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l" // The other screen, no cursor, and no wrapping.
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	// topRows is how many rows each of several tables has, where no screen bounds them.
	topRows = 10
)

func (a *app) top() *cobra.Command {
	var once bool
	var by string
	every := time.Second
	cmd := a.jsonFlag(either{samplesJSON, "--once", sampleJSON}, &cobra.Command{
		Use:   "top",
		Short: "Show who loads the cluster",
		Long: `Show IOPS, bandwidth and latency by client, image, pool and OSD, busiest first. Each
sample covers the last two or three seconds. It goes on until Ctrl-C; off a terminal it
prints one sample after another, and with --json one to a line.

See docs/load.md.`,
		Example: "  shoal top\n  shoal top --by client\n  shoal top --once --json",
		RunE: a.connected(func(c call) error {
			views, rows := topViews, topRows
			if by != "" {
				views, rows = []string{by}, 0
			}
			if !once && !a.json && isTerminal(os.Stdout) && os.Getenv("TERM") != "dumb" {
				fmt.Print(enterScreen)
				defer fmt.Print(leaveScreen)
				return followTop(c, every, func(top *rados.Top) error { return drawTop(top, views) })
			}
			show := func(top *rados.Top) error {
				if a.json {
					return printTopJSON(top, once)
				}
				_, err := os.Stdout.Write(formatTop(top, views, rows))
				if !once {
					fmt.Println()
				}
				return err
			}
			if !once {
				return followTop(c, every, show)
			}
			top, err := c.client.Top(c.ctx)
			if err != nil {
				return err
			}
			return show(top)
		}),
	})
	cmd.Flags().BoolVar(&once, "once", false, "print one sample and end")
	choiceFlag(cmd, &by, "by", "show only this table, with more rows", topViews...)
	cmd.Flags().Var((*duration)(&every), "interval", "the time between samples")
	return cmd
}

type jsonImageLoad struct {
	rados.ImageLoad
	ExactNamespace []byte `json:"namespace_base64,omitempty"`
}

type jsonTop struct {
	rados.Top
	Images []jsonImageLoad `json:"images"`
}

var (
	sampleJSON  jsonDoc[jsonTop]
	samplesJSON jsonLines[jsonTop]
)

func printTopJSON(top *rados.Top, once bool) error {
	sample := jsonTop{Top: *top}
	for _, image := range top.Images {
		sample.Images = append(sample.Images, jsonImageLoad{image, exact(image.Namespace)})
	}
	if once {
		return sampleJSON.print(sample)
	}
	return samplesJSON.write(os.Stdout, sample)
}

// followTop ends without an error at Ctrl-C, which is the usual way out.
func followTop(c call, every time.Duration, show func(*rados.Top) error) error {
	c.dog.pause() // Each sample bounds its own wait.
	for {
		next := time.After(every)
		top, err := c.client.Top(c.ctx)
		if err == nil {
			err = show(top)
		}
		if errors.Is(context.Cause(c.ctx), context.Canceled) {
			return nil
		}
		if err != nil {
			return err
		}
		select {
		case <-next:
		case <-c.ctx.Done():
		}
	}
}

// drawTop gives the tables as many rows as the screen has room for.
func drawTop(top *rados.Top, views []string) error {
	_, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || height < 2 {
		height = 24
	}
	var lines []string
	for rows := min(height, 200); rows > 0; rows-- {
		if lines = strings.Split(string(formatTop(top, views, rows)), "\n"); len(lines) <= height {
			break
		}
	}
	_, err = fmt.Print("\x1b[H\x1b[K", strings.Join(lines[:min(len(lines), height)], "\n\x1b[K"), "\x1b[J")
	return err
}

// formatTop gives at most n rows of each table, or all if n is zero. Names come last,
// so that a long one cannot push the figures off the screen.
func formatTop(top *rados.Top, views []string, n int) []byte {
	var out bytes.Buffer
	total := top.Total
	fmt.Fprintf(&out, "%.0f IOPS, %s read, %s written, %s latency\n", total.IOPS, byteRate(total.ReadBytes), byteRate(total.WriteBytes), millis(total.Latency))
	if len(top.Silent) > 0 {
		fmt.Fprintf(&out, "No answer from %s, whose load is missing.\n", nameSilent(top.Silent))
	}
	for _, view := range views {
		switch view {
		case "client":
			loadTable(&out, "KEY\tADDRESS\tPROGRAM", top.Clients, n, func(c rados.ClientLoad) (rados.Load, string) {
				key := display(c.Key)
				if c.Capped {
					key += " (capped)"
				}
				return c.Load, orOthers(c.Other, key+"\t"+display(c.Addr)+"\t"+programOf(c.Caller))
			})
		case "image":
			loadTable(&out, "IMAGE", top.Images, n, func(i rados.ImageLoad) (rados.Load, string) {
				return i.Load, orOthers(i.Other, objectIn(i.Pool, i.Namespace, i.Image))
			})
		case "pool":
			loadTable(&out, "POOL", top.Pools, n, func(p rados.PoolLoad) (rados.Load, string) { return p.Load, orOthers(p.Other, display(p.Pool)) })
		default:
			loadTable(&out, "QUEUE\tDISK\tREPLICA\tOSD", top.OSDs, n, func(o rados.OSDLoad) (rados.Load, string) {
				return o.Load, fmt.Sprintf("%s\t%s\t%s\tosd.%d", millis(o.Queue), millis(o.Disk), millis(o.Replica), o.OSD)
			})
		}
	}
	return out.Bytes()
}

func loadTable[R any](w io.Writer, heads string, rows []R, n int, cells func(R) (rados.Load, string)) {
	if len(rows) == 0 {
		return
	}
	const figures = "%7s  %11s  %11s  %8s\t%s\n"
	fmt.Fprintln(w)
	t := newTable(w)
	fmt.Fprintf(t, figures, "IOPS", "READ", "WRITE", "LATENCY", heads)
	shown := rows[:min(len(rows), cmp.Or(n, len(rows)))]
	for _, row := range shown {
		l, names := cells(row)
		fmt.Fprintf(t, figures, opRate(l.IOPS), byteRate(l.ReadBytes), byteRate(l.WriteBytes), millis(l.Latency), names)
	}
	_ = t.Flush() // It goes to memory.
	if more := len(rows) - len(shown); more > 0 {
		fmt.Fprintf(w, "%7s  and %d more\n", "", more)
	}
}

func orOthers(other bool, names string) string {
	if other {
		return "(all others)"
	}
	return names
}

func programOf(c rados.Caller) string {
	if c.PID == 0 {
		return "-"
	}
	return fmt.Sprintf("%s[%d]", display(c.Program), c.PID)
}

func objectIn(pool, namespace, name string) string {
	text := display(pool + "/" + name)
	if namespace != "" {
		text += " in " + display(namespace)
	}
	return text
}

func nameSilent(ids []rados.OSDID) string {
	const most = 8
	var names []string
	for _, id := range ids[:min(len(ids), most)] {
		names = append(names, fmt.Sprint("osd.", id))
	}
	if len(ids) > most {
		names = append(names, fmt.Sprintf("and %d more", len(ids)-most))
	}
	return strings.Join(names, ", ")
}

func opRate(n float64) string {
	if 0 < n && n < 10 {
		return fmt.Sprintf("%.1f", n)
	}
	return fmt.Sprintf("%.0f", n)
}

func byteRate(n float64) string { return units.Format(int64(n)) + "/s" }

func millis(ms float64) string {
	switch {
	case ms >= 1000:
		return fmt.Sprintf("%.1f s", ms/1000)
	case ms >= 10:
		return fmt.Sprintf("%.0f ms", ms)
	}
	return fmt.Sprintf("%.2f ms", ms)
}
