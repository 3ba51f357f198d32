//go:build !linux

package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

var errNotLinux = errors.New(`only Linux can attach an image as a block device; here, use "shoal rbd serve" with qemu`)

func (a *app) mapImage(*cobra.Command, []string, mapFlags) error { return errNotLinux }

func unmapDevice(context.Context, string, string, bool) error { return errNotLinux }

func listMapped() ([]mappedDevice, error) { return nil, errNotLinux }
