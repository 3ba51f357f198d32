//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/shoal-storage/shoal/librados"
)

// The test binary stands in for shoal on $PATH, so that under the race detector
// the daemons are checked too.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"shoal": main, "mount.shoal": main})
}

// patience only keeps a broken test from hanging.
const patience = 2 * time.Minute

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	return ctx
}

// variation leaves a test out of short runs, which the race detector makes slow,
// because another test there has the same parts at work side by side.
func variation(t *testing.T) {
	if testing.Short() {
		t.Skip("a variation of another test")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// guard takes the lab in dir down when release is called, or when the test
// process dies without calling it.
func guard(dir string) (release func() error, err error) {
	cmd := exec.Command("sh", "-c", `read -r _; [ ! -e "$0/lab.conf" ] || exec shoal lab down "$0"`, dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() error {
		lifeline.Close()
		if err := cmd.Wait(); err != nil || stderr.Len() > 0 {
			return fmt.Errorf("lab down: %v: %s", cmd.ProcessState, &stderr)
		}
		return crashes(dir)
	}, cmd.Start()
}

// Every command that a test runs compiles this, so it is kept cheap.
var crash = regexp.MustCompile(`(?ms)^(panic: |fatal error: |WARNING: DATA RACE).*`)

func logFiles(dir string) []string {
	entries, _ := os.ReadDir(filepath.Join(dir, "log"))
	var paths []string
	for _, e := range entries {
		paths = append(paths, filepath.Join(dir, "log", e.Name()))
	}
	return paths
}

// crashes finds what the survivors of a cluster would otherwise hide.
func crashes(dir string) (err error) {
	for _, path := range logFiles(dir) {
		log, readErr := os.ReadFile(path)
		if found := crash.Find(log); found != nil {
			readErr = fmt.Errorf("%s:\n%s", path, found[:min(len(found), 3000)])
		}
		err = errors.Join(err, readErr)
	}
	return err
}

// testLab is a lab that lasts as long as its test.
type testLab struct {
	t   *testing.T
	ctx context.Context
	dir string
}

// newLab has a folder for a lab, and starts nothing.
func newLab(t *testing.T) *testLab {
	l := &testLab{t, testContext(t), filepath.Join(t.TempDir(), "lab")}
	release, err := guard(l.dir)
	must(t, err)
	t.Cleanup(func() {
		if err := release(); err != nil {
			t.Error(err)
		}
		for _, path := range logFiles(l.dir) {
			if log, _ := os.ReadFile(path); t.Failed() {
				t.Logf("%s ends:\n%s", filepath.Base(path), log[max(0, len(log)-2000):])
			}
		}
	})
	return l
}

// startLab brings up a lab of small OSDs with a pool "p". Beside other tests an
// OSD may well be slow, and marking it so would move primaries under the test.
func startLab(t *testing.T, flags ...string) *testLab {
	t.Helper()
	l := newLab(t)
	l.run(append([]string{"lab", "up", l.dir, "--osd-size", "256M"}, flags...)...)
	l.run("config", "set", "slow_ping", "never")
	l.run("pool", "create", "p")
	l.run("wait")
	return l
}

func (l *testLab) conf() string { return filepath.Join(l.dir, "shoal.conf") }

// command prepares a shoal command. A --timeout among args overrides the long one.
func (l *testLab) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, "shoal", append([]string{"--timeout=" + patience.String()}, args...)...)
	cmd.Env = append(os.Environ(), "SHOAL_CONF="+l.conf(), "TERM=xterm", "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Stderr = new(bytes.Buffer)
	return cmd
}

// start starts a command, and sees that it has ended before the test does.
func (l *testLab) start(cmd *exec.Cmd) {
	l.t.Helper()
	must(l.t, cmd.Start())
	l.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// exits waits for a command, and checks its status and a part of its stderr.
func (l *testLab) exits(cmd *exec.Cmd, status int, message string) {
	l.t.Helper()
	err := cmd.Wait()
	stderr := fmt.Sprint(cmd.Stderr)
	if cmd.ProcessState.ExitCode() != status || !strings.Contains(stderr, message) {
		l.t.Fatalf("%q: got %v and %q; want status %d and %q", cmd.Args, err, stderr, status, message)
	}
}

// run runs a command that must succeed, and returns its stdout.
func (l *testLab) run(args ...string) string {
	l.t.Helper()
	return l.feed(nil, args...)
}

func (l *testLab) feed(stdin io.Reader, args ...string) string {
	l.t.Helper()
	var stdout strings.Builder
	cmd := l.command(args...)
	cmd.Stdin, cmd.Stdout = stdin, &stdout
	must(l.t, cmd.Start())
	l.exits(cmd, 0, "")
	return stdout.String()
}

func (l *testLab) connect(pool string) (*librados.Client, *librados.Pool) {
	l.t.Helper()
	client, err := librados.Connect(l.ctx, l.conf())
	must(l.t, err)
	l.t.Cleanup(func() { client.Close() })
	p, err := client.Pool(l.ctx, pool)
	must(l.t, err)
	return client, p
}

func (l *testLab) pidFile(daemon string) string { return filepath.Join(l.dir, "run", daemon+".pid") }

func (l *testLab) pid(daemon string) int {
	l.t.Helper()
	text, err := os.ReadFile(l.pidFile(daemon))
	must(l.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(l.t, err)
	return pid
}

func (l *testLab) log(daemon string) string {
	l.t.Helper()
	text, err := os.ReadFile(filepath.Join(l.dir, "log", daemon+".log"))
	must(l.t, err)
	return string(text)
}

// signal sends a signal to daemons, as close together as it can.
func (l *testLab) signal(sig syscall.Signal, daemons ...string) {
	l.t.Helper()
	var pids []int
	for _, d := range daemons {
		pids = append(pids, l.pid(d))
	}
	for _, pid := range pids {
		must(l.t, syscall.Kill(pid, sig))
	}
}

var (
	monitors = []string{"mon.0", "mon.1", "mon.2"}
	osds     = []string{"osd.0", "osd.1", "osd.2"}
)

// procStatus returns a field of a process's status, or "" if either is gone.
func procStatus(pid int, field string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

func running(pid int) bool { return procStatus(pid, "VmSize") != "" }

// stream gives size bytes that depend only on the seed.
func stream(seed string, size int64) io.Reader {
	return io.LimitReader(rand.NewChaCha8(sha256.Sum256([]byte(seed))), size)
}

func content(seed string, size int) []byte {
	b := make([]byte, size)
	_, _ = io.ReadFull(stream(seed, int64(size)), b) // The generator cannot fail.
	return b
}

// verifier is a writer that accepts exactly the bytes of a stream.
type verifier struct {
	want    io.Reader
	matched int64
	buf     []byte
}

func (v *verifier) Write(p []byte) (int, error) {
	v.buf = append(v.buf[:0], p...)
	if _, err := io.ReadFull(v.want, v.buf); err != nil || !bytes.Equal(p, v.buf) {
		return 0, fmt.Errorf("wrong bytes within %d after offset %d", len(p), v.matched)
	}
	v.matched += int64(len(p))
	return len(p), nil
}

// verify checks that "shoal get" gives the stream of a seed.
func (l *testLab) verify(object, seed string, size int64) {
	l.t.Helper()
	v := &verifier{want: stream(seed, size)}
	get := l.command("get", object, "-")
	get.Stdout = v
	if err := get.Run(); err != nil || v.matched != size {
		l.t.Fatalf("get %s: %d of %d bytes were right: %v: %s", object, v.matched, size, err, get.Stderr)
	}
}
