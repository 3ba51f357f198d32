//go:build !unix

package cli

import (
	"errors"
	"io/fs"
	"os"
)

func copyOwner(*os.File, fs.FileInfo) error { return errors.ErrUnsupported }
