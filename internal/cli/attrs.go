package cli

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/units"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rados"
)

// attrKind is what differs between the xattr and omap commands.
type attrKind struct {
	command  string
	short    string
	limits   string
	noun     string
	maxValue int64
	get      func(c call, pool *librados.Pool, name, key string) (value []byte, found bool, err error)
	list     func(c call, pool *librados.Pool, name string) iter.Seq2[librados.Entry, error]
	set      func(key string, value []byte) librados.Effect
	remove   func(key string) librados.Effect
}

func (a *app) xattr() *cobra.Command {
	return a.attrCommands(attrKind{
		command: "xattr", short: "Read and change an object's extended attributes",
		limits: "A value has up to 64 KiB.",
		noun:   "xattr", maxValue: rados.MaxXattrValue,
		set: librados.SetXattr, remove: librados.RemoveXattr,
		get: func(c call, pool *librados.Pool, name, key string) ([]byte, bool, error) {
			value, err := pool.GetXattr(c.ctx, name, key)
			if errors.Is(err, librados.ErrNoXattr) {
				return nil, false, nil
			}
			return value, true, err
		},
		list: func(c call, pool *librados.Pool, name string) iter.Seq2[librados.Entry, error] {
			return func(yield func(librados.Entry, error) bool) {
				all, err := pool.Xattrs(c.ctx, name)
				if err != nil {
					yield(librados.Entry{}, err)
					return
				}
				for _, key := range slices.Sorted(maps.Keys(all)) {
					if !yield(librados.Entry{Key: key, Value: all[key]}, nil) {
						return
					}
				}
			}
		},
	})
}

func (a *app) omap() *cobra.Command {
	return a.attrCommands(attrKind{
		command: "omap", short: "Read and change an object's sorted map of keys",
		limits: "There may be any number of keys, of up to 4 KiB each, with values of up to 1 MiB.",
		noun:   "omap key", maxValue: rados.MaxOmapValue,
		set: librados.SetOmap, remove: librados.RemoveOmap,
		get: func(c call, pool *librados.Pool, name, key string) ([]byte, bool, error) {
			values, err := pool.GetOmap(c.ctx, name, []string{key})
			value, found := values[key]
			return value, found, err
		},
		list: func(c call, pool *librados.Pool, name string) iter.Seq2[librados.Entry, error] {
			return pool.Omap(c.ctx, name)
		},
	})
}

func (a *app) attrCommands(k attrKind) *cobra.Command {
	return about(group(k.command, k.short, a.attrLs(k), a.attrGet(k), a.attrSet(k), a.attrRm(k)), k.limits)
}

type jsonEntry struct {
	Key        string `json:"key"`
	ExactKey   []byte `json:"key_base64,omitempty"`
	Value      string `json:"value"`
	ExactValue []byte `json:"value_base64,omitempty"`
}

func entryOf(key, value string) jsonEntry { return jsonEntry{key, exact(key), value, exact(value)} }

func (a *app) attrLs(k attrKind) *cobra.Command {
	var values bool
	var out jsonList[jsonEntry]
	cmd := a.jsonFlag(out, a.onObject(&cobra.Command{
		Use:   "ls POOL/NAME",
		Short: "List the " + k.noun + "s, in order",
	}, func(c call, pool *librados.Pool, name string) error {
		list := newListing(c, out, a.json)
		for e, err := range k.list(c, pool, name) {
			c.dog.progress()
			if err == nil {
				line := display(e.Key)
				if values && !a.json {
					line += "\t" + display(string(e.Value))
				}
				err = list.add(entryOf(e.Key, string(e.Value)), line+"\n")
			}
			if err != nil {
				return list.end(err)
			}
		}
		return list.end(nil)
	}))
	cmd.Flags().BoolVar(&values, "values", false, "print each value too, after a tab (JSON always has them)")
	return cmd
}

func (a *app) attrGet(k attrKind) *cobra.Command {
	var out jsonDoc[jsonEntry]
	return a.jsonFlag(out, a.onObject(&cobra.Command{
		Use:   "get POOL/NAME KEY",
		Short: "Print the value of an " + k.noun,
		Long:  "Print a value. A file or pipe gets its exact bytes and no newline; a terminal gets a\nline of harmless text.",
	}, func(c call, pool *librados.Pool, name string) error {
		key := c.args[1]
		value, found, err := k.get(c, pool, name, key)
		switch {
		case err != nil:
		case !found:
			err = fmt.Errorf(`%s has no %s %q; "shoal %s ls" lists those it has`, display(c.args[0]), k.noun, key, k.command)
		case a.json:
			err = out.print(entryOf(key, string(value)))
		case isTerminal(os.Stdout):
			_, err = fmt.Println(display(string(value)))
		default:
			_, err = os.Stdout.Write(value)
		}
		return err
	}))
}

func (a *app) attrSet(k attrKind) *cobra.Command {
	var path string
	cmd := a.onObject(&cobra.Command{
		Use:   "set POOL/NAME KEY [VALUE]",
		Short: "Set an " + k.noun + ", creating the object if it is absent",
	}, func(c call, pool *librados.Pool, name string) (err error) {
		var value []byte
		if path == "" {
			value = []byte(c.args[2])
		} else if value, err = k.readValue(c, path); err != nil {
			return err
		}
		_, err = pool.Do(c.ctx, name, k.set(c.args[1], value))
		return err
	})
	cmd.Flags().StringVar(&path, "file", "", "take the value from `FILE`, or from stdin for -")
	cmd.Args = cobra.MatchAll(argsOfUse, func(_ *cobra.Command, args []string) error {
		if (len(args) == 3) == (path != "") {
			return errors.New("give either VALUE or --file")
		}
		return nil
	})
	return cmd
}

func (k attrKind) readValue(c call, path string) ([]byte, error) {
	c.dog.pause()
	defer c.dog.resume()
	file, _, err := openInput(c.ctx, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	value, err := await(c.ctx, func() ([]byte, error) {
		return io.ReadAll(io.LimitReader(pipeReader{c.ctx, file}, k.maxValue+1))
	})
	if err != nil {
		return nil, fmt.Errorf("read the value: %w", err)
	}
	if int64(len(value)) > k.maxValue {
		return nil, fmt.Errorf(`the value of an %s is limited to %s, and this one is larger; store it as an object with "shoal put"`, k.noun, units.Format(k.maxValue))
	}
	return value, nil
}

func (a *app) attrRm(k attrKind) *cobra.Command {
	return a.onObject(&cobra.Command{
		Use:   "rm POOL/NAME KEY...",
		Short: "Remove " + k.noun + "s, all at one moment; those that are absent are no error",
		Long:  "Remove " + k.noun + "s atomically. An absent key is no error, but an absent object is.",
	}, func(c call, pool *librados.Pool, name string) error {
		steps := []librados.WriteOption{librados.IfExists()}
		for _, key := range c.args[1:] {
			steps = append(steps, k.remove(key))
		}
		_, err := pool.Do(c.ctx, name, steps...)
		if op, ok := errors.AsType[*librados.OpError](err); ok && errors.Is(err, librados.ErrGuard) {
			op.Op, op.Err = "remove "+k.noun+"s of", rados.NoObject // The guard is not the user's.
		}
		return err
	})
}
