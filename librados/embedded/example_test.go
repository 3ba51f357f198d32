package embedded_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/shoal-storage/shoal/librados/embedded"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "shoal-")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	cluster, err := embedded.Start(ctx, dir, embedded.OSDSize(256<<20))
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	pool, err := cluster.Client().CreatePool(ctx, "notes")
	if err != nil {
		log.Fatal(err)
	}
	if err := pool.Put(ctx, "greeting", []byte("hello")); err != nil {
		log.Fatal(err)
	}

	// Two of the three copies are enough.
	if err := cluster.StopOSD(0); err != nil {
		log.Fatal(err)
	}
	data, err := pool.Get(ctx, "greeting")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(data))
	// Output: hello
}
