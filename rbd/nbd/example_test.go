package nbd_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
	"github.com/shoal-storage/shoal/rbd"
	"github.com/shoal-storage/shoal/rbd/nbd"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "nbd")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := embedded.Start(ctx, dir, embedded.OSDs(1), embedded.OSDSize(256<<20))
	check(err)
	defer cluster.Close()
	p, err := cluster.Client().CreatePool(ctx, "vms", librados.PoolSize(1))
	check(err)
	check(rbd.Create(ctx, p, "disk", 1<<30))
	disk, err := rbd.Open(ctx, p, "disk")
	check(err)
	defer disk.Close()

	socket := filepath.Join(dir, "disk.sock")
	listener, err := nbd.ListenUnix(ctx, socket)
	check(err)
	server := nbd.NewServer("disk", disk, nbd.WithSnapshots(nbd.SnapshotsOf(p, disk)))
	served := make(chan error)
	go func() { served <- server.Serve(listener) }()

	// This is where qemu would connect, to nbd+unix:///?socket=PATH.
	client, err := net.Dial("unix", socket)
	check(err)
	greeting := make([]byte, 8)
	_, err = io.ReadFull(client, greeting)
	check(err)
	fmt.Println(string(greeting))
	check(client.Close())

	check(server.Shutdown(ctx))
	fmt.Println(<-served)
	// Output:
	// NBDMAGIC
	// the NBD server is closed
}
