//go:build !unix

package conf

import "os"

func keepOwner(*os.File, string) error { return nil }
