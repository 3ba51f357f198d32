//go:build linux

// Vmlab is the program behind "make vm-lab". See docs/vm-lab.md.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/shoal-storage/shoal/internal/vmlab"
)

const (
	usage = "usage: vmlab [-dir DIR] [-kernel DIR] up | down | console VM | power-off VM"

	patience = 20 * time.Minute
	leave    = 0x1d // Ctrl-]
)

func main() {
	log.SetFlags(0)
	dir := flag.String("dir", "vm-lab", "the lab's `folder`")
	kernel := flag.String("kernel", os.Getenv(vmlab.KernelEnv), "the `folder` that scripts/test-kernel has filled")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *dir, *kernel, flag.Args()); err != nil {
		log.Fatal("vmlab: ", err)
	}
}

func run(ctx context.Context, dir, kernel string, args []string) error {
	lab, err := vmlab.Open(dir)
	switch {
	case err != nil:
		return err
	case slices.Equal(args, []string{"up"}):
		return up(ctx, lab, kernel)
	case slices.Equal(args, []string{"down"}):
		return lab.Each(func(vm *vmlab.VM) error { return vm.Shutdown(ctx) })
	case len(args) != 2:
		return errors.New(usage)
	}
	i := slices.IndexFunc(lab.VMs, func(vm *vmlab.VM) bool { return vm.Name == args[1] })
	switch {
	case i < 0:
		return fmt.Errorf("there is no VM %q; the lab has node1, node2 and node3", args[1])
	case args[0] == "console":
		return console(ctx, lab.VMs[i])
	case args[0] == "power-off":
		return lab.VMs[i].PowerOff(ctx)
	}
	return errors.New(usage)
}

func up(ctx context.Context, lab *vmlab.Lab, kernel string) error {
	if err := lab.Build(ctx, kernel); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	log.Print("booting")
	err := lab.Each(func(vm *vmlab.VM) error { return vm.PowerOn(ctx) })
	if err == nil {
		err = lab.Form(ctx, os.Stderr)
	}
	var status string
	if err == nil {
		status, err = lab.VMs[0].Run(ctx, "shoal status")
	}
	if err != nil {
		return fmt.Errorf("%w\n\"make vm-lab\" tries again, and \"make vm-lab-down\" stops the VMs", err)
	}
	fmt.Print(status)
	log.Print("\n\"make vm-console VM=node1\" gives a shell, and \"make vm-lab-down\" stops the VMs")
	return nil
}

func console(ctx context.Context, vm *vmlab.VM) error {
	conn, err := vm.Console(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	log.Printf("%s's console; Ctrl-] leaves it", vm.Name)
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return fmt.Errorf("a console needs a terminal: %w", err)
	}
	ctx, end := context.WithCancel(ctx)
	go func() {
		defer end()
		_, _ = io.Copy(os.Stdout, conn) // It ends when the VM goes off.
	}()
	go func() {
		defer end()
		forwardKeys(conn)
	}()
	<-ctx.Done()
	defer fmt.Println()
	return term.Restore(int(os.Stdin.Fd()), before)
}

func forwardKeys(to io.Writer) {
	keys := make([]byte, 1024)
	for n := copy(keys, "\n"); ; { // That brings a prompt.
		typed, _, left := bytes.Cut(keys[:n], []byte{leave})
		_, err := to.Write(typed)
		if err != nil || left {
			return
		}
		if n, err = os.Stdin.Read(keys); err != nil {
			return
		}
	}
}
