//go:build linux

package vmlab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

var (
	//go:embed guest/init
	initScript []byte
	//go:embed guest/listen
	listenScript []byte
)

const (
	hosts    = 3
	diskSize = 1 << 30 // The files are sparse.

	markFile  = "vm-lab" // Only a folder that has it is written to.
	stepsFile = "steps"  // A byte for each step of Form that is done.
)

// Lab is a folder that holds the machines' disks. They outlive the process that
// started them, unless Tied is set.
type Lab struct {
	VMs []*VM
	// Tied has the machines die with this process.
	Tied bool

	dir string
}

// Open looks at the lab in dir, which need not exist yet.
func Open(dir string) (*Lab, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if entries, err := os.ReadDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if _, err := os.Stat(filepath.Join(dir, markFile)); err != nil && len(entries) > 0 {
		return nil, fmt.Errorf("%s is not a VM lab, and is not empty; give another folder", dir)
	}
	l := &Lab{dir: dir}
	for n := 1; n <= hosts; n++ {
		l.VMs = append(l.VMs, &VM{Name: fmt.Sprintf("node%d", n), lab: l, number: n})
	}
	return l, nil
}

// Build makes the image that the machines boot next.
func (l *Lab) Build(ctx context.Context, kernelRoot string) error {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return err
	}
	// Whoever reaches the sockets is root in the machines.
	if err := errors.Join(os.Chmod(l.dir, 0o700), os.WriteFile(filepath.Join(l.dir, markFile), nil, 0o600)); err != nil {
		return err
	}
	_, err := BuildImage(ctx, l.dir, Contents{
		KernelRoot: kernelRoot,
		Files:      map[string][]byte{"init": initScript, "bin/vm-listen": listenScript},
		Programs:   []string{"mkfs.ext4", "e2fsck"},
	})
	return err
}

// Each does something to all machines at once.
func (l *Lab) Each(do func(*VM) error) error {
	errs := make([]error, len(l.VMs))
	var wg sync.WaitGroup
	for i, vm := range l.VMs {
		wg.Go(func() { errs[i] = do(vm) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Form makes a cluster of the running machines as a user would, and shows the
// commands. It goes on from where an earlier call ended.
func (l *Lab) Form(ctx context.Context, show io.Writer) error {
	type step struct {
		vm      *VM
		command string
	}
	steps := []step{{l.VMs[0], "shoal cluster init"}}
	for _, vm := range l.VMs[1:] {
		steps = append(steps, step{vm, "shoal cluster join TOKEN"})
	}
	for _, vm := range l.VMs {
		steps = append(steps, step{vm, "shoal osd add /dev/vdb"})
	}
	path := filepath.Join(l.dir, stepsFile)
	done, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var joins []string // As init printed them.
	for _, s := range steps[min(len(done), len(steps)):] {
		fmt.Fprintf(show, "%s# %s\n", s.vm.Name, s.command)
		if strings.HasSuffix(s.command, "TOKEN") {
			if len(joins) == 0 {
				if joins, err = l.VMs[0].lines(ctx, "shoal token create"+patiently); err != nil {
					return err
				}
			}
			s.command, joins = joins[0], joins[1:]
		}
		printed, err := s.vm.lines(ctx, s.command+patiently)
		if err != nil {
			return err
		}
		if len(done) == 0 {
			joins = printed
		}
		done = append(done, '.')
		if err := os.WriteFile(path, done, 0o600); err != nil {
			return err
		}
	}
	_, err = l.VMs[0].Run(ctx, "shoal wait"+patiently)
	return err
}

// patiently allows for emulation on a busy machine.
const patiently = " --timeout 5m"

// makeDisks leaves those that exist alone.
func (vm *VM) makeDisks(ctx context.Context) error {
	for _, disk := range []string{systemDisk, osdDisk} {
		path := vm.path(disk)
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := errors.Join(os.WriteFile(path+".new", nil, 0o600), os.Truncate(path+".new", diskSize)); err != nil {
			return err
		}
		if disk == systemDisk {
			mkfs, err := findTool("mkfs.ext4")
			if err != nil {
				return err
			}
			args := []string{"-q", path + ".new"}
			if vm.Root != "" {
				args = append(args, "-d", vm.Root)
			}
			if err := run(exec.CommandContext(ctx, mkfs, args...)); err != nil {
				return err
			}
		}
		if err := os.Rename(path+".new", path); err != nil {
			return err
		}
	}
	return nil
}
