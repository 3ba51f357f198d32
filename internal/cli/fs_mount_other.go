//go:build !linux

package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func (a *app) mountFiles(*cobra.Command, []string, *mountFlags) error {
	return errors.New("only Linux can mount a file system")
}
