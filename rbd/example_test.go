package rbd_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rbd"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "images")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := embedded.Start(ctx, dir, embedded.OSDSize(256<<20))
	check(err)
	defer cluster.Close()
	p, err := cluster.Client().CreatePool(ctx, "vms")
	check(err)

	check(rbd.Create(ctx, p, "disk", 1<<40))
	disk, err := rbd.Open(ctx, p, "disk")
	check(err)
	defer disk.Close()
	_, err = disk.WriteAt([]byte("monday"), 0)
	check(err)

	// Any process may do this while the image is open.
	check(rbd.CreateSnapshot(ctx, p, "disk", "backup"))
	check(disk.Write(ctx, make([]byte, 4096), 1<<30))
	for change, err := range disk.Changes(ctx, "backup") {
		check(err)
		fmt.Println(change.Length, "bytes changed at", change.Offset)
	}

	check(rbd.Clone(ctx, p, "disk", "backup", p, "twin"))
	twin, err := rbd.Open(ctx, p, "twin", rbd.ReadOnly())
	check(err)
	defer twin.Close()
	b := make([]byte, 6)
	check(twin.Read(ctx, b, 0))
	fmt.Printf("the clone says %s\n", b)
	// Output:
	// 4096 bytes changed at 1073741824
	// the clone says monday
}
