package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// jsonName is an object's name in JSON.
type jsonName struct {
	Name  string `json:"name"`
	Exact []byte `json:"name_base64,omitempty"`
}

func nameOf(name string) jsonName { return jsonName{name, exact(name)} }

// jsonObject is an object's whole address in JSON.
type jsonObject struct {
	Pool string `json:"pool"`
	jsonNamespace
	jsonName
}

func objectOf(pool *librados.Pool, name string) jsonObject {
	return jsonObject{pool.Name(), namespaceOf(pool.Namespace()), nameOf(name)}
}

func (o jsonObject) rows() string {
	rows := "object\t" + display(o.Pool+"/"+o.Name) + "\n"
	if o.Namespace != "" {
		rows += "namespace\t" + display(o.Namespace) + "\n"
	}
	return rows
}

func (a *app) ls() *cobra.Command {
	var null bool
	var out jsonList[jsonName]
	cmd := a.jsonFlag(out, a.onSnapshot(&cobra.Command{
		Use:   "ls POOL[/PREFIX]",
		Short: "List a pool's objects",
		Long: `List the objects of a pool, or those whose names start with PREFIX, in the order
of their hashes. A name that is not plain text is printed in quotes, with escapes;
--null and --json give its exact bytes.

The list is streamed. Images, S3 objects and files are not in it.`,
		Example: "  shoal ls photos\n  shoal ls photos/2024- --null | xargs -0 -I{} shoal rm photos/{}",
	}, func(c call, pool *librados.Pool, prefix string) error {
		raw := null && !isTerminal(os.Stdout)
		list, empty := newListing(c, out, a.json), true
		for name, err := range pool.List(c.ctx, librados.Prefix(prefix), librados.OnPage(c.dog.progress)) {
			switch empty = false; {
			case err != nil:
			case raw:
				err = list.add(nameOf(name), name+"\x00")
			default:
				err = list.add(nameOf(name), display(name)+"\n")
			}
			if err != nil {
				return list.end(err)
			}
		}
		if empty && !a.json { // Such a pool only seems to be empty.
			if buckets := describeBuckets(c.ctx, pool); buckets != "" {
				notef("pool %s has %s, whose objects only an S3 client lists", pool.Name(), buckets)
			}
		}
		return list.end(nil)
	}))
	cmd.Flags().BoolVarP(&null, "null", "0", false, "print exact names, each ended by a zero byte, unless stdout is a terminal")
	cmd.Args = cobra.MatchAll(argsOfUse, func(*cobra.Command, []string) error {
		if null && a.json {
			return errors.New("give --null or --json, not both")
		}
		return nil
	})
	return cmd
}

type jsonStat struct {
	jsonObject
	Size     int64     `json:"size"`
	Version  uint64    `json:"version"`
	Modified time.Time `json:"modified"`
	Striped  bool      `json:"striped"`
}

func (a *app) stat() *cobra.Command {
	var out jsonDoc[jsonStat]
	return a.jsonFlag(out, a.onSnapshot(&cobra.Command{
		Use:   "stat POOL/NAME",
		Short: "Show an object's size, version and time",
	}, func(c call, pool *librados.Pool, name string) error {
		info, err := pool.Stat(c.ctx, name)
		if err != nil {
			return err
		}
		object := objectOf(pool, name)
		if a.json {
			return out.print(jsonStat{object, info.Size, info.Version, info.ModTime.UTC(), info.Striped})
		}
		t := newTable(os.Stdout)
		fmt.Fprint(t, object.rows())
		fmt.Fprintf(t, "size\t%d (%s)\n", info.Size, units.Format(info.Size))
		fmt.Fprintf(t, "version\t%d\n", info.Version)
		fmt.Fprintf(t, "modified\t%s\n", localTime(info.ModTime))
		fmt.Fprintf(t, "striped\t%s\n", yesNo(info.Striped))
		return t.Flush()
	}))
}

func (a *app) rm() *cobra.Command {
	return a.onObject(&cobra.Command{
		Use:   "rm POOL/NAME",
		Short: "Remove an object, with its xattrs and omap",
		Long:  `Remove an object, with its xattrs and omap. It does not ask. An absent object is an error.`,
	}, func(c call, pool *librados.Pool, name string) error { return pool.Remove(c.ctx, name) })
}

type jsonLocation struct {
	jsonObject
	Hash    string        `json:"hash"`
	PG      string        `json:"pg"`
	OSDs    []rados.OSDID `json:"osds"`
	Primary rados.OSDID   `json:"primary"`
	Epoch   rados.Epoch   `json:"epoch"`
	Exists  *bool         `json:"exists"`
}

func (a *app) locate() *cobra.Command {
	var out jsonDoc[jsonLocation]
	return a.jsonFlag(out, a.onObject(&cobra.Command{
		Use:   "locate POOL/NAME",
		Short: "Show an object's PG and OSDs, and whether it exists",
		Long: `Show where an object is, or would be. The place is computed from the name and the
cluster map; only whether the object exists is asked of its primary. The parts of a
striped object are spread over the whole pool, and this shows its head.

The place is printed even if the primary does not answer. The exit status is then 1, and
"exists" is null in JSON. "primary" is -1 if no OSD that could lead the PG is up.`,
	}, func(c call, pool *librados.Pool, name string) error {
		// The place is worth showing even if its OSDs do not answer.
		_, statErr := pool.Stat(c.ctx, name)
		exists, answer := new(statErr == nil), yesNo(statErr == nil)
		if errors.Is(statErr, fs.ErrNotExist) {
			statErr = nil
		} else if statErr != nil {
			exists, answer = nil, "unknown"
		}
		at, err := pool.Locate(name)
		if err != nil {
			return err
		}
		object, hash := objectOf(pool, name), fmt.Sprintf("%016x", uint64(at.Hash))
		if a.json {
			return cmp.Or(out.print(jsonLocation{object, hash, at.PG.String(), at.OSDs, at.Primary, at.Epoch, exists}), statErr)
		}
		t := newTable(os.Stdout)
		fmt.Fprintf(t, "%shash\t%s\npg\t%v\nosds\t%s\nexists\t%s\n", object.rows(), hash, at.PG, describeOSDs(at, clustermap.Of(c.client)), answer)
		return cmp.Or(t.Flush(), statErr)
	}))
}

func describeOSDs(at librados.Location, m *clustermap.Map) string {
	var words []string
	for _, id := range at.OSDs {
		word := fmt.Sprintf("osd.%d", id)
		if id == at.Primary {
			word += " (primary)"
		} else if !m.Up(id) {
			word += " (down)"
		}
		words = append(words, word)
	}
	if at.Primary != rados.NoOSD && !slices.Contains(at.OSDs, at.Primary) {
		words = append(words, fmt.Sprintf("osd.%d (standing in as primary)", at.Primary))
	}
	return strings.Join(words, ", ")
}
