//go:build linux

package vmlab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
)

const poll = 50 * time.Millisecond

// A machine's files are named after it, with these endings.
const (
	systemDisk    = "vda"
	osdDisk       = "vdb"
	pidFile       = "pid"
	consoleSocket = "console"
	commandSocket = "commands"
	consoleLog    = "log"
	qemuLog       = "qemu.log"
)

// VM is one machine.
type VM struct {
	Name string
	// Clock, unless it is zero, is what the machine's clock shows when it is powered on.
	Clock time.Time
	// Root, unless it is empty, is a folder with a system that uses systemd. A new
	// machine gets a copy and boots that, in place of staying in its initramfs.
	Root string

	lab    *Lab
	number int
}

func (vm *VM) file(ending string) string { return vm.Name + "." + ending }
func (vm *VM) path(ending string) string { return filepath.Join(vm.lab.dir, vm.file(ending)) }

// args has only relative paths, since a socket's may not be long, and commas
// are special to qemu.
func (vm *VM) args() []string {
	args := append(imageIn(".").Args(fmt.Sprintf("net.ifnames=0 vm_number=%d", vm.number)),
		"-name", vm.Name, "-pidfile", vm.file(pidFile),
		"-chardev", "socket,id=console,server=on,wait=off,logappend=on,path="+vm.file(consoleSocket)+",logfile="+vm.file(consoleLog),
		"-chardev", "socket,id=commands,server=on,wait=off,path="+vm.file(commandSocket),
		"-serial", "chardev:console", "-serial", "chardev:commands",
		"-drive", "if=virtio,format=raw,file="+vm.file(systemDisk),
		"-drive", "if=virtio,format=raw,file="+vm.file(osdDisk))
	// Each pair of machines has a cable of its own, made of two Unix sockets. So
	// there is no switch to keep running, and no way out.
	for _, peer := range vm.lab.VMs {
		if peer != vm {
			args = append(args,
				"-netdev", fmt.Sprintf("dgram,id=%s,local.type=unix,local.path=%s,remote.type=unix,remote.path=%s",
					peer.Name, vm.file(peer.Name), peer.file(vm.Name)),
				"-device", fmt.Sprintf("virtio-net-pci,netdev=%s,romfile=,mac=52:54:00:00:%02x:%02x", peer.Name, vm.number, peer.number))
		}
	}
	if !vm.Clock.IsZero() {
		args = append(args, "-rtc", "base="+vm.Clock.UTC().Format("2006-01-02T15:04:05"))
	}
	return args
}

// pid is 0 for a machine that is off. It asks who has qemu's lock on the file,
// since the number in it may be another process's by now.
func (vm *VM) pid() (int, error) {
	f, err := os.Open(vm.path(pidFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer f.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &lock); err != nil || lock.Type == syscall.F_UNLCK {
		return 0, err
	}
	if lock.Pid <= 0 {
		return 0, fmt.Errorf("%s runs in another PID namespace", vm.Name)
	}
	return int(lock.Pid), nil
}

// PowerOn returns once the machine has booted, whether or not it was off.
func (vm *VM) PowerOn(ctx context.Context) error {
	pid, err := vm.pid()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if pid == 0 {
		qemu, err := vm.start(ctx)
		if err != nil {
			return err
		}
		go func() {
			_ = qemu.Wait() // Any end is too early while the caller waits.
			said, _ := os.ReadFile(vm.path(qemuLog))
			cancel(fmt.Errorf("qemu ended (%v) %s", qemu.ProcessState, bytes.TrimSpace(said)))
		}()
	}
	// What is sent before the guest has opened its port is lost.
	for {
		try, stop := context.WithTimeout(ctx, 5*time.Second)
		_, err := vm.Run(try, "true")
		if stop(); err == nil {
			return nil
		}
		if err := sleep.ForCause(ctx, poll); err != nil {
			return fmt.Errorf("%s did not boot; see %s: %w", vm.Name, vm.path(consoleLog), err)
		}
	}
}

func (vm *VM) start(ctx context.Context) (*exec.Cmd, error) {
	program, err := findTool(QEMU)
	if err != nil {
		return nil, err
	}
	if err := vm.makeDisks(ctx); err != nil {
		return nil, err
	}
	log, err := os.Create(vm.path(qemuLog))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	qemu := exec.Command(program, vm.args()...)
	qemu.Dir, qemu.Stderr, qemu.SysProcAttr = vm.lab.dir, log, &syscall.SysProcAttr{Setsid: true}
	if vm.lab.Tied {
		qemu.SysProcAttr.Pdeathsig = syscall.SIGKILL
	}
	return qemu, qemu.Start()
}

// PowerOff pulls the plug: the guest loses all that it has not sent to its disks.
func (vm *VM) PowerOff(ctx context.Context) error {
	pid, err := vm.pid()
	if pid == 0 {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return vm.awaitOff(ctx)
}

func (vm *VM) awaitOff(ctx context.Context) error {
	for {
		if pid, err := vm.pid(); pid == 0 {
			return err
		}
		if err := sleep.ForCause(ctx, poll); err != nil {
			return fmt.Errorf("waiting for %s to go off: %w", vm.Name, err)
		}
	}
}

// shutdownGrace is how long a guest has to stop its daemons.
const shutdownGrace = time.Minute

// Shutdown stops the machine's daemons, if it can, and powers it off.
func (vm *VM) Shutdown(ctx context.Context) error {
	grace, cancel := context.WithTimeout(ctx, shutdownGrace)
	defer cancel()
	_, _ = vm.Run(grace, "shoal node stop; fsfreeze --freeze /disk") // It may be off, or hung.
	return vm.PowerOff(ctx)
}

// ConsoleLog is all that the machine has printed, over all its boots.
func (vm *VM) ConsoleLog() ([]byte, error) { return os.ReadFile(vm.path(consoleLog)) }
