package rules

import (
	"go/ast"
	"maps"
	"slices"
	"strings"
	"testing"
)

// patterns name packages. One that ends in "/..." takes in those below it.
type patterns []string

func (list patterns) match(name string) bool {
	return slices.ContainsFunc(list, func(p string) bool {
		tree, deep := strings.CutSuffix(p, "/...")
		return name == tree || deep && strings.HasPrefix(name, tree+"/")
	})
}

// ours lists the module's packages that match. A pattern that matches none is an
// error, so that a rename cannot make a rule void.
func ours(t *testing.T, list patterns) []string {
	t.Helper()
	all := slices.Sorted(maps.Keys(moduleSources(t)))
	for _, p := range list {
		if !slices.ContainsFunc(all, patterns{p}.match) {
			t.Errorf("there is no package %s", p)
		}
	}
	return slices.DeleteFunc(all, func(name string) bool { return !list.match(name) })
}

// reach gives a chain of imports to each package of the module that those in from
// need. It does not look into those in stop.
func reach(t *testing.T, from, stop patterns) map[string]string {
	t.Helper()
	sources, chains, queue := moduleSources(t), map[string]string{}, ours(t, from)
	for _, name := range queue {
		chains[name] = name
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, name := range sources[queue[0]].imports {
			if sources[name] != nil && chains[name] == "" && !stop.match(name) {
				chains[name], queue = chains[queue[0]]+" -> "+name, append(queue, name)
			}
		}
	}
	return chains
}

func TestWhatMustNotBeLinked(t *testing.T) {
	const pebble, badger, raft = "github.com/cockroachdb/pebble/...", "github.com/dgraph-io/badger/...", "go.etcd.io/raft/..."
	for name, rule := range map[string]struct{ from, own, foreign patterns }{
		"the client has no daemon, storage engine or metrics": {
			from:    patterns{"librados", "rbd/..."},
			own:     patterns{"mon", "osd", "internal/store/...", "internal/pg", "internal/monstate", "internal/metrics", "internal/cli"},
			foreign: patterns{pebble, badger, raft, "github.com/prometheus/...", "github.com/spf13/..."},
		},
		"an OSD has no monitor or client": {
			from:    patterns{"osd"},
			own:     patterns{"mon", "internal/monstate", "librados"},
			foreign: patterns{badger, raft},
		},
		"a monitor has no OSD or client": {
			from:    patterns{"mon"},
			own:     patterns{"osd", "internal/pg", "internal/store/...", "librados"},
			foreign: patterns{pebble},
		},
		"nothing for tests is shipped": {
			from: append(patterns{"cmd/shoal"}, publicPackages(t)...),
			own: patterns{
				"internal/sim", "internal/object/memdisk", "internal/store/device/crashdev", "internal/testcert", "internal/testcluster",
				"internal/chaos", "internal/compare", "internal/fixture", "internal/vmlab/...",
			},
			foreign: patterns{
				"net/http/httptest", "pgregory.net/rapid", "github.com/anishathalye/porcupine",
				"github.com/rogpeppe/go-internal/testscript", "github.com/aws/...", "github.com/chromedp/...",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			chains := reach(t, rule.from, nil)
			for _, barred := range ours(t, rule.own) {
				if chain := chains[barred]; chain != "" {
					t.Error(chain)
				}
			}
			for _, linked := range goList(t, ours(t, rule.from), "-deps") {
				if rule.foreign.match(linked) {
					t.Errorf("%s is linked", linked)
				}
			}
		})
	}
}

func TestWhatLayersStandOn(t *testing.T) {
	// None of these knows how to reach a daemon.
	helpers := patterns{
		"internal/buf", "internal/codec", "internal/formats", "internal/namespaces", "internal/units", "internal/textfile",
		"internal/imagenames", "internal/nowait", "internal/sleep", "internal/diffstream", "internal/nbdproto", "internal/s3client",
	}
	client := patterns{"librados", "rados"}
	for _, rule := range []struct{ layer, on, with patterns }{
		{layer: patterns{"placement"}, with: patterns{"internal/formats", "internal/placing"}},
		{layer: patterns{"rados"}, on: patterns{"placement"}, with: patterns{"internal/suggest", "internal/units"}},
		{layer: patterns{"rbd/..."}, on: client, with: helpers},
		{layer: patterns{"internal/s3/..."}, on: client, with: helpers},
		{layer: patterns{"internal/fs/..."}, on: client, with: helpers},
		{layer: patterns{"internal/backup"}, on: append(patterns{"rbd"}, client...), with: helpers},
	} {
		for name, chain := range reach(t, rule.layer, rule.on) {
			if !rule.layer.match(name) && !rule.with.match(name) {
				t.Errorf("%s, which is not among %v and %v", chain, rule.on, rule.with)
			}
		}
	}
}

// A hidden input would keep the simulator from replaying a run, or have two
// monitors or clients disagree.
func TestPureCodeHasNoHiddenInputs(t *testing.T) {
	pure := patterns{
		"placement", "internal/placing", "internal/clustermap", "internal/pgrecord", "internal/balance", "internal/hierarchy",
		"internal/pg", "internal/erasure", "internal/monstate", "internal/resend",
	}
	impure := patterns{
		"net", "net/http/...", "os/...", "syscall", "golang.org/x/sys/...", "context", "log/...", "math/rand/...", "crypto/rand",
		"internal/wire", "internal/store/...",
	}
	barred := map[string][]string{
		"time":  {"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"},
		"rados": {"NewUUID"},
	}
	for _, name := range ours(t, pure) {
		s := moduleSources(t)[name]
		for _, imported := range s.imports {
			if impure.match(imported) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
		for _, f := range s.files {
			for node := range ast.Preorder(f) {
				switch n := node.(type) {
				case *ast.GoStmt:
					t.Errorf("%v starts a goroutine", positions.Position(n.Pos()))
				case *ast.SelectorExpr:
					if pkg, ok := n.X.(*ast.Ident); ok && slices.Contains(barred[pkg.Name], n.Sel.Name) {
						t.Errorf("%v uses %s.%s", positions.Position(n.Pos()), pkg.Name, n.Sel.Name)
					}
				}
			}
		}
	}
}
