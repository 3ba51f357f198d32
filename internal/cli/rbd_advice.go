package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

// word is the spec as it is typed into a shell.
func (s imageSpec) word() string { return shellWord(s.typed()) }

// at names another snapshot of the image, or the image itself for "".
func (s imageSpec) at(snap string) imageSpec { return imageSpec{s.pool, s.image, snap} }

// adviseImage adds the next step to an error about an image.
func adviseImage(err error, spec imageSpec) error {
	image, pool := spec.at("").word(), shellWord(spec.pool)
	var next string
	base, badBase := errors.AsType[*rbd.BaseError](err)
	busy, _ := errors.AsType[*rbd.BusyError](err)
	_, advised := errors.AsType[advisedError](err)
	failed, ofPool := errors.AsType[*librados.OpError](err)
	switch {
	case advised:
		return err
	case errors.Is(err, librados.ErrNoSpace):
		next = fmt.Sprintf(`"shoal rbd du %s" shows what takes the space. "shoal rbd snap rm", "shoal rbd rm", "shoal rbd trash rm" and fstrim in a guest free some.`, pool)
	case errors.Is(err, librados.ErrNoPool) && (!ofPool || failed.Op != "open pool"):
		next = "What was in that pool is gone, and a new pool of its name does not bring it back. Restore the image from a backup."
	case badBase && base.Snapshot == "":
		next = `Nothing was changed. Import it into a new image: "shoal rbd create POOL/IMAGE --size 1M" makes one, and the diff sets its size.`
	case badBase && base.Missing:
		next = fmt.Sprintf(`Nothing was changed. Import the earlier diffs first; "shoal rbd snap ls %s" shows how far it has come.`, image)
	case badBase:
		next = fmt.Sprintf(`Nothing was changed. To give up what was written since, run "shoal rbd snap rollback %s" first.`, spec.at(base.Snapshot).word())
	case errors.Is(err, rbd.ErrBadDiff):
		next = "The image's content has not changed. Export or copy the diff again."
	case errors.Is(err, rbd.ErrNoImage):
		next = fmt.Sprintf(`"shoal rbd ls %s" lists the images, and "shoal rbd create" makes one.`, pool)
	case errors.Is(err, rbd.ErrNoSnapshot):
		next = fmt.Sprintf(`"shoal rbd snap ls %s" lists its snapshots.`, image)
	case errors.Is(err, rbd.ErrHasChildren):
		next = `"shoal rbd flatten" makes a clone independent, and "shoal rbd rm" removes one.`
	case busy != nil && busy.Silent:
		next = fmt.Sprintf(`Try again once it runs. If it is gone for good, "shoal rbd release %s" takes the image from it.`, image)
	case errors.Is(err, rbd.ErrBusy):
		next = fmt.Sprintf(`Or "shoal rbd release %s" asks it to let go.`, image)
	default:
		return err
	}
	return withStep(err, "%s", next)
}

// adviseTaken is for the commands that make a name.
func adviseTaken(err error, remove string, spec imageSpec) error {
	if errors.Is(err, fs.ErrExist) {
		return withStep(err, `Choose another name, or free this one with "shoal rbd %s %s".`, remove, spec.word())
	}
	return err
}

// adviseFormat gives the commands that import what is not a raw disk. The path is
// empty if the input cannot be read a second time.
func (a *app) adviseFormat(err error, path string, spec imageSpec) error {
	wrong, ok := errors.AsType[*rbd.FormatError](err)
	if !ok {
		return err
	}
	shoal := "shoal rbd"
	if a.conf != "" {
		shoal = "shoal --conf " + pathWord(a.conf) + " rbd"
	}
	file, lead := pathWord(path), "Run:"
	if path == "" {
		file, lead = "FILE", "Save it as FILE, and run:"
	}
	var command string
	switch format := wrong.Format; format {
	case "gzip", "bzip2", "xz", "zstd", "lz4":
		command = fmt.Sprintf("%s -dc %s | %s import - %s", format, file, shoal, spec.word())
		if path == "" {
			lead, command = "Put this in the pipe:", fmt.Sprintf("%s -dc | %s import - %s", format, shoal, spec.word())
		}
	case "zip", "7z", "ova":
		lead = strings.TrimSuffix(lead, ":") + " this, then import the disk that comes out:"
		command = map[string]string{"zip": "unzip ", "7z": "7z x ", "ova": "tar -xkf "}[format] + file
	case "diff":
		command = fmt.Sprintf("%s import-diff %s %s", shoal, file, spec.word())
		if path == "" {
			lead, command = "Pipe it into:", fmt.Sprintf("%s import-diff - %s", shoal, spec.word())
		}
	case "rbd2":
		lead = "Export it from Ceph again as a raw disk (or, to keep its snapshots, with export-diff):"
		command = fmt.Sprintf("rbd export --export-format 1 POOL/IMAGE - | %s import - %s", shoal, spec.word())
	default:
		raw := pathWord(freeRawName(path))
		command = fmt.Sprintf("qemu-img convert -f %s -O raw %s %s && %s import %s %s", format, file, raw, shoal, raw, spec.word())
	}
	return withStep(err, "%s\n  %s\nTo store these very bytes as the disk, add --raw.", lead, command)
}

// freeRawName finds a name for path's raw form, since qemu-img overwrites without asking.
func freeRawName(path string) string {
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	if stem == "" {
		stem = "disk"
	}
	name := stem + ".raw"
	for n := 2; ; n++ {
		if _, err := os.Lstat(name); err != nil {
			return name
		}
		name = fmt.Sprintf("%s-%d.raw", stem, n)
	}
}
