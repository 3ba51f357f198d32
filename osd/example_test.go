package osd_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/osd"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// This checks the OSD of an embedded cluster, and runs it by hand. On a server,
// "shoal osd add" makes the folder.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "shoal-")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := embedded.Start(ctx, dir, embedded.OSDs(1), embedded.OSDSize(256<<20))
	check(err)
	defer cluster.Close()
	pool, err := cluster.Client().CreatePool(ctx, "notes", librados.PoolSize(1))
	check(err)
	check(pool.Put(ctx, "greeting", []byte("hello")))
	check(cluster.StopOSD(0))

	config := osd.Config{Dir: filepath.Join(dir, "osd.0")}
	report, err := osd.Check(ctx, config)
	check(err)
	fmt.Println(len(report.Problems), "problems")

	daemon, err := osd.Start(ctx, config)
	check(err)
	defer daemon.Close()
	data, err := pool.Get(ctx, "greeting")
	check(err)
	fmt.Println(string(data))
	// Output:
	// 0 problems
	// hello
}
