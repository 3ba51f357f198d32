package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// mountHelper is the name under which mount(8) runs this program for the type "shoal".
const mountHelper = "mount.shoal"

// The exit statuses of mount(8).
const (
	mountMisused = 1
	mountFailed  = 32
)

const (
	mountLogDir = "/var/log/shoal"
	// maxMountLog is the size above which a new mount starts a new log.
	maxMountLog = 1 << 20
)

// needlessOptions are those that mount(8) acts on, or that a mount follows anyway.
var needlessOptions = []string{
	"", "defaults", "auto", "noauto", "_netdev", "nofail", "user", "users", "nouser", "owner", "group", "comment",
	"async", "dirsync", "noatime", "nodiratime", "relatime", "default_permissions",
}

// fstabEntry is what mount(8) asks for.
type fstabEntry struct {
	dir, log      string
	args          []string // Of "shoal".
	fake, verbose bool
}

func runMountHelper(ctx context.Context, args []string) int {
	fail := func(status int, err error) int {
		printError(mountHelper, err)
		return status
	}
	e, err := parseFstabEntry(args)
	if err != nil {
		return fail(mountMisused, withStep(err, "Usage: %s POOL DIR [-sfnv] [-o conf=FILE,ro,allow_other,...]", mountHelper))
	}
	if e.verbose {
		words := []string{"shoal"}
		for _, arg := range e.args {
			words = append(words, shellWord(arg))
		}
		fmt.Println(strings.Join(words, " "))
	}
	if !e.fake {
		if err := e.mount(ctx); err != nil {
			return fail(mountFailed, err)
		}
	}
	return exitOK
}

func parseFstabEntry(args []string) (e fstabEntry, err error) {
	flags := pflag.NewFlagSet(mountHelper, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVarP(&e.fake, "fake", "f", false, "")
	flags.BoolVarP(&e.verbose, "verbose", "v", false, "")
	flags.BoolP("no-mtab", "n", false, "") // The kernel keeps the table.
	flags.StringP("types", "t", "", "")
	sloppy, options := flags.BoolP("sloppy", "s", false, ""), flags.StringArrayP("options", "o", nil, "")
	if err := flags.Parse(args); err != nil {
		return e, err
	} else if flags.NArg() != 2 {
		return e, errors.New("give a pool and a folder")
	}
	pool, err := poolOfSource(flags.Arg(0))
	if err != nil {
		return e, err
	}
	e.dir, e.args = flags.Arg(1), []string{"fs", "mount", "--new-session"}
	f := mountFlags{takeover: duration(meta.DefaultTTL)}
	if os.Geteuid() == 0 { // These are mount's defaults, so it names only their opposites.
		f.options = []string{"suid", "dev"}
	}
	for option := range strings.SplitSeq(strings.Join(*options, ","), ",") {
		switch err := e.take(option, &f); {
		case err == errUnknownOption && *sloppy:
		case err != nil:
			return e, fmt.Errorf("option %q: %w", option, err)
		}
	}
	if f.readOnly {
		e.args = append(e.args, "--read-only")
	}
	if len(f.options) > 0 {
		e.args = append(e.args, "--options="+strings.Join(f.options, ","))
	}
	e.args = append(e.args, "--", pool, e.dir)
	return e, f.check()
}

var errUnknownOption = errors.New("it is not known; there are conf=, namespace=, takeover=, timeout=, log=, ro, allow_other, noexec, nosuid and nodev")

func (e *fstabEntry) take(option string, f *mountFlags) (err error) {
	switch name, value, _ := strings.Cut(option, "="); {
	case option == "ro", option == "rw":
		f.readOnly = option == "ro"
	case option == "allow_other":
		e.args = append(e.args, "--allow-other")
	case option == "remount":
		return errors.New("a mount cannot be changed; unmount it, and mount it again")
	case slices.Contains(kernelOptions, option):
		same := func(old string) bool { return strings.TrimPrefix(old, "no") == strings.TrimPrefix(option, "no") }
		f.options = append(slices.DeleteFunc(f.options, same), option)
	case slices.Contains(needlessOptions, name), strings.HasPrefix(strings.ToLower(name), "x-"):
	case !slices.Contains([]string{"conf", "namespace", "takeover", "timeout", "log"}, name):
		return errUnknownOption
	case value == "":
		return errors.New("it needs a value")
	case name == "log":
		e.log = value
	default:
		if e.args = append(e.args, "--"+option); name == "takeover" {
			err = f.takeover.Set(value)
		} else if name == "timeout" {
			err = new(duration).Set(value)
		}
	}
	return err
}

// poolOfSource undoes what mount(8) does to a source that is also the name of a file in
// its working directory, as "home" is at boot.
func poolOfSource(source string) (string, error) {
	if !filepath.IsAbs(source) {
		return source, nil
	}
	if here, err := syscall.Getwd(); err == nil && filepath.Dir(source) == here {
		return filepath.Base(source), nil
	}
	return "", fmt.Errorf("%s is a path, and not a pool", display(source))
}

// openLog returns where the mount's messages go. Under systemd that is the journal.
func (e *fstabEntry) openLog() (*os.File, error) {
	if e.log == "" && os.Getenv("JOURNAL_STREAM") != "" && os.Getenv("INVOCATION_ID") != "" && isSocket(os.Stderr) {
		return os.Stderr, nil
	}
	if e.log == "" {
		dir := mountLogDir
		if os.Geteuid() != 0 {
			cache, err := os.UserCacheDir()
			if err != nil {
				return nil, err
			}
			dir = filepath.Join(cache, "shoal")
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
		name := url.PathEscape(strings.ReplaceAll(filepath.Clean("/"+e.dir), "/", "-"))
		e.log = filepath.Join(dir, "mount"+name[:min(len(name), 200)]+".log")
		if info, err := os.Stat(e.log); err == nil && info.Size() > maxMountLog {
			_ = os.Rename(e.log, e.log+".old") // Or it grows on.
		}
	}
	return os.OpenFile(e.log, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
}

func isSocket(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeSocket != 0
}

// mount starts "shoal fs mount", and returns once that has mounted or failed. Until then
// it stays in the caller's process group, which alone autofs does not hold up.
func (e *fstabEntry) mount(ctx context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := e.openLog()
	if err != nil {
		return withStep(fmt.Errorf("open the log: %w", err), "The option log=FILE names another.")
	}
	start, _ := log.Seek(0, io.SeekEnd) // A socket has no earlier part, and cannot be read back.
	server := exec.Command(program, e.args...)
	server.Args[0], server.Stderr = "shoal", log
	stdout, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = server.Process.Signal(syscall.SIGTERM) })
	_, err = bufio.NewReader(stdout).ReadString('\n')
	if stop() && err == nil {
		return nil
	}
	err = cmp.Or(server.Wait(), context.Cause(ctx), err)
	said, _ := io.ReadAll(io.NewSectionReader(log, start, 64<<10))
	if text := strings.TrimSpace(string(said)); text != "" {
		return errors.New(strings.ReplaceAll(strings.TrimPrefix(text, "shoal: "), "\n  ", "\n"))
	}
	return fmt.Errorf("cannot mount on %s: %w", display(e.dir), err)
}
