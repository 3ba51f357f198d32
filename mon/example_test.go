package mon_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/mon"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// This runs the monitor of an embedded cluster by hand. On a server, "shoal mon add"
// makes the folder.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "shoal-")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := embedded.Start(ctx, dir, embedded.OSDs(1), embedded.OSDSize(256<<20))
	check(err)
	check(cluster.StopMonitor(0))

	monitor, err := mon.Start(ctx, mon.Config{Dir: filepath.Join(dir, "mon.0")})
	check(err)
	defer monitor.Close()
	defer cluster.Close() // First, so that its OSD can take leave of the monitor.

	status, err := cluster.Client().Status(ctx)
	check(err)
	fmt.Println("it leads:", status.Monitors[0].Leader && status.Monitors[0].Addr == monitor.Addr())
	// Output: it leads: true
}
