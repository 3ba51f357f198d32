// A program of someone else's. It reads one object, and writes another.
package main

import (
	"context"
	"log"

	"github.com/shoal-storage/shoal/librados"
)

func main() {
	ctx := context.Background()
	client := must(librados.Connect(ctx, ""))
	defer client.Close()
	pool := must(client.Pool(ctx, "p"))
	if err := pool.Put(ctx, "reply", append(must(pool.Get(ctx, "greeting")), ", world"...)); err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
