package cli

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shoal-storage/shoal/internal/nbddev"
	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

const labelPrefix = "shoal "

// deviceLabel is what the kernel keeps about a device. Later versions read it.
type deviceLabel struct {
	Pool      string `json:"pool"`
	Namespace []byte `json:"namespace,omitempty"` // It may not be UTF-8.
	Image     string `json:"image"`
	Snapshot  string `json:"snapshot,omitempty"`
	Nonce     string `json:"nonce"`
	deviceContent
}

// deviceContent tells images apart as names cannot: those may be changed and used again.
type deviceContent struct {
	ImageID    string `json:"image_id"`
	SnapshotID uint64 `json:"snapshot_id,omitempty"`
	ReadOnly   bool   `json:"read_only,omitempty"`
}

type mapping struct {
	nbddev.Device
	label deviceLabel
}

func (m mapping) row() mappedDevice {
	return mappedDevice{m.Path(), m.label.Pool, namespaceOf(string(m.label.Namespace)), m.label.Image, m.label.Snapshot, m.label.ReadOnly, nil}
}

// shows reports whether the device was mapped as some POOL/IMAGE[@SNAP].
func (m mapping) shows(image, namespace string) bool {
	return image == imageSpec{m.label.Pool, m.label.Image, m.label.Snapshot}.typed() && namespace == string(m.label.Namespace)
}

// mappings lists the devices of this program that match.
func mappings(match func(mapping) bool) (found []mapping, err error) {
	devices, err := nbddev.List()
	for _, d := range devices {
		m := mapping{Device: d}
		if text, ours := strings.CutPrefix(d.Label, labelPrefix); ours && json.Unmarshal([]byte(text), &m.label) == nil && match(m) {
			found = append(found, m)
		}
	}
	return found, err
}

func listMapped() (rows []mappedDevice, err error) {
	all, err := mappings(func(mapping) bool { return true })
	for _, m := range all {
		row := m.row()
		if pid, err := m.Server(); err == nil {
			row.PID = &pid
		}
		rows = append(rows, row)
	}
	return rows, err
}

func unmapDevice(ctx context.Context, arg, namespace string, force bool) error {
	if err := nbddev.Check(); err != nil {
		return err
	}
	index, byIndex := nbddev.ParseIndex(arg)
	found, err := mappings(func(m mapping) bool { return byIndex && m.Index == index || m.shows(arg, namespace) })
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		return fmt.Errorf("%s is not mapped by shoal on this machine; \"shoal rbd mapped\" lists what is", display(arg))
	case len(found) > 1:
		return fmt.Errorf("%s is mapped %d times; name the device, as \"shoal rbd mapped\" lists it", display(arg), len(found))
	case force:
		return found[0].ForceDetach(ctx)
	}
	if err = found[0].Detach(ctx); errors.Is(err, nbddev.ErrUnsafe) {
		return withStep(err, `Stop what uses it; if it has no server, run "shoal rbd map --reattach" first. --force gives up what is not yet written.`)
	}
	return err
}

func (a *app) mapImage(cmd *cobra.Command, args []string, f mapFlags) error {
	index := -1
	if cmd.Flags().Changed("device") {
		var ok bool
		if index, ok = nbddev.ParseIndex(f.device); !ok {
			return usageError{fmt.Errorf("--device: %q is not an NBD device, such as /dev/nbd0", f.device)}
		}
	}
	if err := nbddev.Check(); err != nil {
		return err
	}
	if !f.foreground {
		return a.mapInBackground(cmd.Context())
	}
	return a.onImage(&cobra.Command{Use: cmd.Use}, func(c call, pool *librados.Pool, spec imageSpec) error {
		return a.serveDevice(c, pool, spec, index, f)
	}).RunE(cmd, args)
}

func (a *app) printDevice(d nbddev.Device) error {
	if a.json {
		return deviceJSON.print(jsonDevice{d.Path()})
	}
	_, err := fmt.Println(d.Path())
	return err
}

func contentOf(info rbd.Info, snap string, readOnly bool) deviceContent {
	content := deviceContent{ImageID: info.ID, ReadOnly: readOnly || snap != ""}
	if i := slices.IndexFunc(info.Snapshots, func(s rbd.Snapshot) bool { return s.Name == snap }); i >= 0 {
		content.SnapshotID = info.Snapshots[i].ID
	}
	return content
}

// deviceToReattach returns nil if a new device is needed. Reattaching is never
// the default: what the kernel has cached is wrong if others have written since.
func deviceToReattach(spec imageSpec, content deviceContent, index int, reattach bool) (*mapping, error) {
	found, err := mappings(func(m mapping) bool { return m.label.deviceContent == content })
	if err != nil || len(found) == 0 || content.ReadOnly && !reattach {
		return nil, err
	}
	if reattach && index >= 0 {
		if i := slices.IndexFunc(found, func(m mapping) bool { return m.Index == index }); i >= 0 {
			return &found[i], nil
		} else if content.ReadOnly {
			return nil, nil
		}
	}
	switch first := found[0].Path(); {
	case len(found) > 1:
		return nil, fmt.Errorf("%v is mapped %d times; choose with --device", spec, len(found))
	case !reattach || index >= 0:
		return nil, fmt.Errorf("%v is mapped at %s already\nUse that device, or unmap it. If its server has ended and nothing else has written to the image since, give --reattach", spec, first)
	}
	return &found[0], nil
}

func (a *app) serveDevice(c call, pool *librados.Pool, spec imageSpec, index int, f mapFlags) error {
	info, err := rbd.Stat(c.ctx, pool, spec.image)
	if err != nil {
		return err
	}
	content := contentOf(info, spec.snap, f.readOnly)
	old, err := deviceToReattach(spec, content, index, f.reattach)
	if err == nil && old != nil {
		err = old.StopServer(c.ctx)
	}
	if err != nil {
		return err
	}
	c.dog.progress()
	e, err := openExport(c, pool, spec, f.readOnly, []rbd.Option{rbd.OwnerLabel("shoal rbd map")}, nil)
	if err != nil {
		return err
	}
	device, err := e.attach(c.ctx, pool.Namespace(), content, old, index, f)
	if err != nil {
		return errors.Join(err, e.close())
	}
	_ = os.Chdir("/") // So as to keep no file system from being unmounted.
	return e.run(c, func(ctx context.Context) error {
		_ = a.printDevice(device.Device) // The device is served whether or not anyone reads this.
		if !device.Run(ctx) {
			notef(`%s now waits for "shoal rbd map --reattach" or "shoal rbd unmap --force"`, device.Path())
		}
		return nil
	})
}

func (e *nbdExport) attach(ctx context.Context, namespace string, content deviceContent, old *mapping, index int, f mapFlags) (*nbddev.Attachment, error) {
	info, err := e.image.Stat(ctx)
	if err != nil {
		return nil, err
	} else if contentOf(info, e.spec.snap, f.readOnly) != content {
		return nil, fmt.Errorf("%v was replaced while it was being opened; run the command again", e.spec)
	}
	size := e.image.Size()
	if size < nbddev.SectorSize {
		return nil, fmt.Errorf("%v is smaller than one sector; \"shoal rbd resize\" makes it larger", e.spec)
	} else if odd := size % nbddev.SectorSize; odd != 0 {
		notef("a device has whole sectors, so it lacks the last %s of %v", count(odd, "byte"), e.spec)
	}
	backend := nbddev.Backend{Serve: e.server.ServeConn, Size: e.image.Size, Resend: f.resend, Log: e.log}
	if old != nil {
		return nbddev.Reattach(ctx, old.Device, backend)
	}
	label, err := marshal(deviceLabel{e.spec.pool, []byte(namespace), e.spec.image, e.spec.snap, rand.Text(), content}, "")
	if err != nil {
		return nil, err
	}
	return nbddev.Attach(ctx, index, labelPrefix+string(label), backend)
}

// mapInBackground runs the same command with --foreground, in a session of its
// own, and returns once that has named its device or failed.
func (a *app) mapInBackground(ctx context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(nbddev.RunDir, 0o755); err != nil {
		return err
	}
	log, err := os.CreateTemp(nbddev.RunDir, "starting-*.log")
	if err != nil {
		return err
	}
	defer log.Close()
	defer func() { _ = os.Remove(log.Name()) }() // Unless it has been renamed.

	args, end := slices.Clone(os.Args[1:]), slices.Index(os.Args[1:], "--")
	if end < 0 {
		end = len(args)
	}
	server := exec.Command(program, slices.Insert(args, end, "--foreground", "--json=false")...)
	server.Args[0] = os.Args[0]
	server.SysProcAttr, server.Stderr = &syscall.SysProcAttr{Setsid: true}, log
	stdout, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = server.Process.Signal(syscall.SIGTERM) })
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	stop()

	index, ready := nbddev.ParseIndex(strings.TrimSpace(line))
	if !ready {
		err = server.Wait()
	}
	said, _ := os.ReadFile(log.Name()) // Without it there is still the exit status.
	notes, failure, failed := strings.Cut("\n"+string(said), "\nshoal: ")
	if notes = strings.TrimSpace(notes); notes != "" {
		notef("%s", notes)
	}
	switch {
	case !ready && failed:
		return errors.New(strings.ReplaceAll(strings.TrimSpace(failure), "\n  ", "\n"))
	case !ready:
		return errors.Join(errors.New("the server ended before it had attached a device"), err)
	}
	device := nbddev.Device{Index: index}
	return errors.Join(a.printDevice(device), os.Rename(log.Name(), device.LogPath()))
}
