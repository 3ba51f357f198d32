//go:build linux

package chaos

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/cli"
)

var (
	seedFlag     = flag.Uint64("seed", 0, "seed of the faults and the load; 0 picks one")
	durationFlag = flag.Duration("duration", 0, "length of a run, in place of the test's own")
	keepFlag     = flag.Bool("keep", false, "keep the logs of a run that passes, too")
)

// patience only keeps a broken cluster from hanging a test.
const patience = 2 * time.Minute

// The test binary stands in for other programs, as this variable tells it to.
const (
	roleVar    = "SHOAL_CHAOS_ROLE"
	roleShoal  = "shoal"
	roleClient = "client"
)

func TestMain(m *testing.M) {
	switch os.Getenv(roleVar) {
	case roleShoal:
		os.Exit(cli.Main())
	case roleClient:
		if err := serveClient(os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		m.Run()
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
