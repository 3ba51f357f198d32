package rados_test

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/shoal-storage/shoal/rados"
)

// An object's placement group follows from its name and the number of PGs alone.
func Example() {
	const pool, bits = 1, 4 // The first pool, with 16 PGs.
	hash := rados.HashName("", "cat.jpg")
	for i := range 1 << bits {
		if pg := rados.PGAt(pool, bits, i); pg.Contains(hash) {
			fmt.Println("cat.jpg is in PG", pg)
		}
	}
	// Output: cat.jpg is in PG 1.a
}

// The errors of librados carry a Code, which matches its counterpart in io/fs.
func ExampleCode() {
	for _, err := range []error{rados.NoObject, rados.NoPool} {
		fmt.Printf("%v: %v\n", err, errors.Is(err, fs.ErrNotExist))
	}
	// Output:
	// no such object: true
	// no such pool: false
}
