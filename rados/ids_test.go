package rados_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/rados"
)

// Stored objects are found by these values, so they can never change. The names
// cover each range of lengths that XXH3 treats differently.
func TestHashNameGolden(t *testing.T) {
	for _, c := range []struct {
		namespace, name string
		want            rados.Hash
	}{
		{"", "a", 0xe6c632b61e964e1f},
		{"", "disk.7", 0xe61fdcb836243111},
		{"", "photos/\xff\x00.jpg", 0x7f708dd5efe52da8},
		{"", strings.Repeat("ab", 20), 0x9652b1c279c9e70d},
		{"", strings.Repeat("ab", 100), 0xc53748e7dd91694d},
		{"", strings.Repeat("ab", 1024), 0x96dbdbfe1f628db6},
		{"rbd", "a", 0xe034076a967a4913},
		{"rbd", "disk.7", 0x17ebd53e029054c4},
		{"rbd", "photos/\xff\x00.jpg", 0x8d7e4a67def2b177},
		{"rbd", strings.Repeat("ab", 20), 0xa47f8927b6b9a845},
		{"rbd", strings.Repeat("ab", 100), 0x802fffc4b719e452},
		{"rbd", strings.Repeat("ab", 1024), 0x544ad78f01f993ad},
	} {
		if got := rados.HashName(c.namespace, c.name); got != c.want {
			t.Errorf("HashName(%q, %.20q) = %#x, want %#x", c.namespace, c.name, got, c.want)
		}
	}
}

func TestUUIDText(t *testing.T) {
	var got rados.UUID
	want := rados.NewUUID()
	if err := got.UnmarshalText([]byte(want.String())); err != nil || got != want {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	for _, text := range []string{"", "00", strings.Repeat("0", 34), strings.Repeat("g", 32)} {
		if got.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestCodesMatchTheErrorsOfFS(t *testing.T) {
	matches := map[error]rados.Code{
		fs.ErrNotExist: rados.NoObject, fs.ErrExist: rados.Exists,
		fs.ErrInvalid: rados.Invalid, fs.ErrPermission: rados.Permission,
	}
	for code := rados.NoObject; code <= rados.Unsupported; code++ {
		err := fmt.Errorf("wrapped: %w", rados.Errorf(code, "cause"))
		for target, only := range matches {
			if errors.Is(err, target) != (code == only) || !errors.Is(err, code) {
				t.Errorf("%q against %q is wrong", code, target)
			}
		}
	}
}
