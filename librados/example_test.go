package librados_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"strings"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/librados/embedded"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "shoal")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cluster, err := embedded.Start(ctx, dir, embedded.OSDSize(256<<20))
	check(err)
	defer cluster.Close()

	c, err := librados.Connect(ctx, cluster.ConfPath())
	check(err)
	defer c.Close()
	p, err := c.CreatePool(ctx, "notes")
	check(err)

	check(p.Put(ctx, "greeting", []byte("hello")))
	check(p.Append(ctx, "greeting", []byte(", world")))
	data, err := p.Get(ctx, "greeting")
	check(err)
	fmt.Printf("%s\n", data)

	_, err = p.Get(ctx, "farewell")
	fmt.Println(err, errors.Is(err, fs.ErrNotExist))
	// Output:
	// hello, world
	// get notes/farewell: no such object true
}

// emptyPool gives an example a client and a pool.
func emptyPool() (*librados.Client, *librados.Pool) {
	cluster, err := shared.Get()
	check(err)
	p, err := cluster.Client().CreatePool(context.Background(), fmt.Sprint("example", pools.Add(1)), librados.PoolPGs(4))
	check(err)
	return cluster.Client(), p
}

func ExamplePool_Do() {
	ctx := context.Background()
	_, p := emptyPool()

	version, err := p.Do(ctx, "account",
		librados.IfAbsent(),
		librados.SetXattr("balance", []byte("100")),
		librados.Append([]byte("opened\n")))
	check(err)

	// Only one of two withdrawals that saw the same version goes through.
	for range 2 {
		_, err = p.Do(ctx, "account",
			librados.IfVersion(version),
			librados.SetXattr("balance", []byte("30")),
			librados.Append([]byte("withdrew 70\n")))
		fmt.Println("refused:", errors.Is(err, librados.ErrGuard))
	}

	var history, balance []byte
	_, err = p.Read(ctx, "account", librados.ReadData(&history, 0, 4096), librados.ReadXattr(&balance, "balance"))
	check(err)
	fmt.Printf("%sbalance %s\n", history, balance)
	// Output:
	// refused: false
	// refused: true
	// opened
	// withdrew 70
	// balance 30
}

func ExamplePool_PutFrom() {
	ctx := context.Background()
	_, p := emptyPool()

	size, err := p.PutFrom(ctx, "log", strings.NewReader(strings.Repeat("a line\n", 1<<20)+"the end\n"))
	check(err)

	r, err := p.Open(ctx, "log", librados.StreamContext(ctx))
	check(err)
	defer r.Close()
	fmt.Println(size, "bytes, striped:", r.Info().Striped)
	_, err = r.Seek(-8, io.SeekEnd)
	check(err)
	_, err = io.Copy(os.Stdout, r)
	check(err)
	// Output:
	// 7340040 bytes, striped: true
	// the end
}

func ExamplePool_List() {
	ctx := context.Background()
	_, p := emptyPool()
	for _, name := range []string{"2025/cat.jpg", "2026/dog.jpg"} {
		check(p.Put(ctx, name, nil))
	}

	for name, err := range p.List(ctx, librados.Prefix("2026/")) {
		check(err)
		fmt.Println(name)
	}
	// Output: 2026/dog.jpg
}

func ExamplePool_Omap() {
	ctx := context.Background()
	_, p := emptyPool()

	check(p.SetOmap(ctx, "index", map[string][]byte{"b": []byte("2"), "c": []byte("3"), "a": []byte("1")}))
	for entry, err := range p.Omap(ctx, "index", librados.After("a")) {
		check(err)
		fmt.Printf("%s=%s\n", entry.Key, entry.Value)
	}
	// Output:
	// b=2
	// c=3
}

func ExampleClient_Fence() {
	ctx := context.Background()
	c, p := emptyPool()

	session := c.NewSession()
	owned, err := p.With(librados.InSession(session))
	check(err)
	check(owned.Put(ctx, "disk", []byte("written in time")))

	// Any client that has learned the id can take over.
	check(c.Fence(ctx, session.ID()))
	err = owned.Put(ctx, "disk", []byte("too late"))
	fmt.Println("fenced:", errors.Is(err, librados.ErrFenced))
	// Output: fenced: true
}
