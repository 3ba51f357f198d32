//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const repository = "../.."

func readText(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repository, name))
	must(t, err)
	return string(text)
}

// readmeBlocks returns the README's three blocks of code. It fails on any other, which no test would run.
func readmeBlocks(t *testing.T) (first, lab, program string) {
	t.Helper()
	var languages, blocks []string
	for _, m := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(readText(t, "README.md"), -1) {
		languages, blocks = append(languages, m[1]), append(blocks, m[2])
	}
	if want := []string{"sh", "sh", "go"}; !slices.Equal(languages, want) {
		t.Fatalf("the README has blocks of %q, and the tests run %q", languages, want)
	}
	return blocks[0], blocks[1], blocks[2]
}

// A test cannot run "make test", so it holds that CI runs what the first screen gives.
func TestReadmeNamesTargetsThatExistAndCIRuns(t *testing.T) {
	first, _, _ := readmeBlocks(t)
	makefile, ci := readText(t, "Makefile"), readText(t, ".ci/run")
	for line := range strings.Lines(first) {
		words := strings.Fields(line)
		if words[0] != "make" || !regexp.MustCompile(`(?m)^[^#\n]*\bmake( \w+)* `+words[1]+`\b`).MatchString(ci) {
			t.Errorf("CI does not run %q", line)
		}
	}
	for _, m := range regexp.MustCompile("`make ([a-z-]+)").FindAllStringSubmatch(readText(t, "README.md"), -1) {
		if !strings.Contains(makefile, "\n"+m[1]+":") {
			t.Errorf("the Makefile has no target %s", m[1])
		}
	}
}

func TestReadmeCommands(t *testing.T) {
	variation(t)
	t.Parallel()
	_, script, _ := readmeBlocks(t)
	l := newLab(t)
	// The copy has no bin/, so shoal is the test binary and not an older build.
	clone := t.TempDir()
	must(t, os.CopyFS(filepath.Join(clone, "docs"), os.DirFS(filepath.Join(repository, "docs"))))
	must(t, os.WriteFile(filepath.Join(clone, "README.md"), []byte(readText(t, "README.md")), 0o644))

	// Not every sh has pipefail, and a put or get in a pipe that fails shows in the listing.
	sh := exec.CommandContext(l.ctx, "sh", "-eux", "-c", script)
	sh.Dir = clone
	sh.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(l.dir)}
	var stderr strings.Builder
	sh.Stderr = &stderr
	out, err := sh.Output()
	if err != nil {
		t.Fatalf("%v\n%s\n%s", err, out, &stderr)
	}
	contains(t, string(out), "docs/architecture.md\n", "docs/vm-lab.md\n")

	l.run("lab", "up", l.dir)
	if l.run("get", "files/readme", "-") != readText(t, "README.md") {
		t.Error("lab down did not keep the data")
	}
}

func TestReadmeProgram(t *testing.T) {
	variation(t)
	t.Parallel()
	_, _, program := readmeBlocks(t)
	dir := t.TempDir()
	source, binary := filepath.Join(dir, "main.go"), filepath.Join(dir, "program")
	must(t, os.WriteFile(source, []byte(program), 0o644))
	ctx := testContext(t)
	if out, err := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", binary, source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	run := exec.CommandContext(ctx, binary)
	run.Dir = dir
	if out, err := run.CombinedOutput(); err != nil || string(out) != "hello\n" {
		t.Fatalf("got %q and %v", out, err)
	}
}
