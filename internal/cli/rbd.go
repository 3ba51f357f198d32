package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/librados"
)

func (a *app) rbd() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rbd",
		Short: "Block images: create, snapshot, clone, back up and serve them",
		Example: `  shoal rbd import disk.raw vms/disk
  shoal rbd serve vms/disk --socket disk.sock
  shoal rbd snap create vms/disk@monday
  shoal rbd export-diff vms/disk@monday monday.diff`,
	}
	section(cmd, "Images")
	section(cmd, "Using an image")
	return cmd
}

// imageSpec is an argument of the form POOL/IMAGE[@SNAP].
type imageSpec struct{ pool, image, snap string }

// splitImage takes apart an argument that checkImageArg has accepted.
func splitImage(arg string) (s imageSpec) {
	s.pool, s.image, _ = strings.Cut(arg, "/")
	s.image, s.snap, _ = strings.Cut(s.image, "@")
	return s
}

// String is the spec as harmless text.
func (s imageSpec) String() string { return display(s.typed()) }

func (s imageSpec) typed() string {
	if s.snap == "" {
		return s.pool + "/" + s.image
	}
	return s.pool + "/" + s.image + "@" + s.snap
}

// isImageOperand reports whether a word of a Use line stands for an image:
// POOL/IMAGE, POOL/IMAGE@SNAP or POOL/IMAGE[@SNAP], or POOL/CHILD or POOL/NEW for a new one.
func isImageOperand(kind string) bool {
	return strings.HasPrefix(kind, "POOL/IMAGE") || kind == "POOL/CHILD" || kind == "POOL/NEW"
}

// checkImageArg checks an argument against its word in the Use line.
func checkImageArg(kind, arg string) error {
	s := splitImage(arg)
	needsSnap := strings.HasSuffix(kind, "@SNAP")
	example := "vms/disk"
	if needsSnap {
		example += "@monday"
	}
	switch {
	case s.pool == "" || s.image == "" || s.snap == "" && (needsSnap || s.typed() != arg):
		return fmt.Errorf("%q is not %s; write it like %s", arg, kind, example)
	case s.snap != "" && !strings.Contains(kind, "@"):
		return fmt.Errorf("%q names a snapshot, and this command takes %s; leave out @%s", arg, kind, s.snap)
	}
	return nil
}

// imageFunc is the body of a command that names an image.
type imageFunc func(c call, pool *librados.Pool, spec imageSpec) error

// onImage completes a command whose Use line has an image in it. The body gets the first one.
func (a *app) onImage(cmd *cobra.Command, body imageFunc) *cobra.Command {
	at := 0
	for !isImageOperand(operands(cmd)[at]) {
		at++
	}
	cmd.RunE = a.connected(func(c call) error {
		spec := splitImage(c.args[at])
		pool, err := c.client.Pool(c.ctx, spec.pool)
		if err != nil {
			return err
		}
		return body(c, pool, spec)
	})
	return cmd
}
