//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs testdata/*.txtar. In each, $SHOAL_CONF points into the folder
// "lab", and a lab there is taken down afterwards.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			dir := filepath.Join(env.WorkDir, "lab")
			env.Setenv("SHOAL_CONF", filepath.Join(dir, "shoal.conf"))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			release, err := guard(dir)
			if err == nil {
				env.Defer(func() {
					if err := release(); err != nil {
						t.Error(err)
					}
				})
			}
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"fails": positive(cmdFails), "json": positive(cmdJSON), "random": positive(cmdRandom), "setenv": positive(cmdSetenv),
		},
	})
}

func positive(cmd func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		cmd(ts, args)
	}
}

// fails STATUS MESSAGE ARGS...: shoal exits so, says that on stderr, and prints no result.
func cmdFails(ts *testscript.TestScript, args []string) {
	err := ts.Exec("shoal", args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
	if !strings.Contains(ts.ReadFile("stderr"), args[1]) {
		ts.Fatalf("stderr does not say %q", args[1])
	}
	if ts.ReadFile("stdout") != "" {
		ts.Fatalf("a failed command wrote to stdout")
	}
}

// json PATH VALUE: stdout is JSON, and has VALUE at a path such as osds.0.up.
func cmdJSON(ts *testscript.TestScript, args []string) {
	value := json.RawMessage(ts.ReadFile("stdout"))
	for step := range strings.SplitSeq(args[0], ".") {
		var array []json.RawMessage
		var object map[string]json.RawMessage
		if i, err := strconv.Atoi(step); err == nil {
			if ts.Check(json.Unmarshal(value, &array)); i >= len(array) {
				ts.Fatalf("the array has only %d elements", len(array))
			}
			value = array[i]
		} else {
			ts.Check(json.Unmarshal(value, &object))
			value = object[step]
		}
	}
	if string(value) != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], value, args[1])
	}
}

// random FILE SIZE writes bytes that depend on the file's name.
func cmdRandom(ts *testscript.TestScript, args []string) {
	size, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), content(args[0], size), 0o644))
}

// setenv NAME TEXT [COUNT] sets a variable to TEXT, with Go's escapes, COUNT times over.
func cmdSetenv(ts *testscript.TestScript, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	times := 1
	if len(args) > 2 {
		times, err = strconv.Atoi(args[2])
		ts.Check(err)
	}
	ts.Setenv(args[0], strings.Repeat(text, times))
}
