//go:build linux && system

package packaging_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const module = "github.com/shoal-storage/shoal"

// TestSystemImport has the go command fetch the module with git, as it would from
// its host. Unlike a replace directive, that finds files that cannot be in a
// module, files that git ignores, and a go.mod that only works as the main one.
func TestSystemImport(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	repo, program := filepath.Join(dir, "shoal.git"), filepath.Join(dir, "importer")
	env := []string{
		"GIT_CONFIG_GLOBAL=" + filepath.Join(dir, "gitconfig"), "GIT_ALLOW_PROTOCOL=file",
		"CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-modcacherw -trimpath", "GOPRIVATE=" + module, "GONOPROXY=" + module, "GOSUMDB=off",
		// This machine's module cache serves the dependencies, and is not changed.
		"GOMODCACHE=" + filepath.Join(dir, "modules"), "GOPROXY=file://" + run(t, ".", nil, "go", "env", "GOMODCACHE") + "/cache/download",
	}
	run(t, dir, env, "git", "config", "--global", "url.file://"+repo+".insteadOf", "https://"+module)
	run(t, dir, env, "git", "init", "--bare", repo)
	for _, args := range [][]string{{"add", "."}, {"commit", "--message=Release"}, {"tag", "v0.0.1"}} {
		run(t, "..", env, "git", append([]string{"--git-dir=" + repo, "--work-tree=.", "-c", "user.name=test", "-c", "user.email=test@localhost"}, args...)...)
	}

	if err := os.CopyFS(program, os.DirFS("testdata/importer")); err != nil {
		t.Fatal(err)
	}
	run(t, program, env, "go", "mod", "init", "example.net/importer")
	run(t, program, env, "go", "get", module+"/librados@v0.0.1")
	run(t, program, env, "go", "build")
	linked := run(t, program, env, "go", "version", "-m", "importer")
	if !strings.Contains(linked, module+"\tv0.0.1") {
		t.Errorf("the program does not have the tagged module:\n%s", linked)
	}
	for _, heavy := range []string{"pebble", "badger", "raft", "cobra", "nfpm"} {
		if strings.Contains(linked, "/"+heavy) {
			t.Errorf("a client links %s", heavy)
		}
	}

	shoal, conf := filepath.Join(dir, "shoal"), filepath.Join(dir, "cluster/shoal.conf")
	run(t, "..", []string{"CGO_ENABLED=0"}, "go", "build", "-trimpath", "-ldflags=-s", "-o", shoal, "./cmd/shoal")
	cluster := exec.CommandContext(t.Context(), shoal, "--timeout=2m", "dev", filepath.Dir(conf), "--osds=1", "--osd-size=256M")
	cluster.Stderr, cluster.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cluster.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Wait() })
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(conf); err == nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
	env = []string{"SHOAL_CONF=" + conf}
	run(t, dir, env, "sh", "-ec", "./shoal --timeout=2m pool create p --size 1 --pgs 4; printf hello | ./shoal --timeout=2m put p/greeting -")
	run(t, program, env, "./importer")
	if got := run(t, dir, env, shoal, "--timeout=2m", "get", "p/reply", "-"); got != "hello, world" {
		t.Errorf("the program stored %q", got)
	}
}
