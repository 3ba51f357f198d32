package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// unknownSize stands for the length of a pipe.
const unknownSize = -1

// openInput opens FILE, or stdin for "-".
func openInput(ctx context.Context, path string) (f *os.File, size int64, err error) {
	f = os.Stdin
	if path != "-" {
		if f, err = open(ctx, path, os.O_RDONLY); err != nil {
			return nil, 0, fileError("read", path, err)
		}
	}
	info, err := f.Stat()
	switch {
	case err != nil:
		err = fileError("read", path, err)
	case info.IsDir():
		err = fmt.Errorf("%s is a folder; name a file, or pipe an archive in with FILE as -", display(path))
	case info.Mode().IsRegular():
		return f, info.Size(), nil
	default:
		return f, unknownSize, nil
	}
	_ = f.Close() // Nothing was read.
	return nil, 0, err
}

// await runs a system call that cannot be interrupted, and leaves it behind if
// ctx ends first. The process is about to exit then.
func await[T any](ctx context.Context, block func() (T, error)) (T, error) {
	var (
		result, none T
		err          error
		done         = make(chan struct{})
	)
	go func() {
		defer close(done)
		result, err = block()
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// open can be interrupted, since a named pipe waits for its other end.
func open(ctx context.Context, path string, flag int) (*os.File, error) {
	return await(ctx, func() (*os.File, error) { return os.OpenFile(path, flag, 0) })
}

// fileError names the user's path once, and never a temporary one.
func fileError(verb, path string, err error) error {
	switch e := err.(type) { //nolint:errorlint // Only the outermost error names a path.
	case *fs.PathError:
		err = e.Err
	case *os.LinkError:
		err = e.Err
	}
	return fmt.Errorf("cannot %s %s: %w", verb, display(path), err)
}

// pipeReader doubts the end of a pipe for a moment. Ctrl-C ends every program of
// a pipeline, so the end of the input can arrive just ahead of the signal, and
// believing it would store half of a stream.
type pipeReader struct {
	ctx context.Context
	r   io.Reader
}

func (p pipeReader) Read(b []byte) (int, error) {
	const signalLag = 25 * time.Millisecond
	n, err := p.r.Read(b)
	if err == io.EOF {
		time.Sleep(signalLag)
		err = cmp.Or(context.Cause(p.ctx), err)
	}
	return n, err
}

// output is where a command writes FILE. A regular file is written beside its
// final place and appears only on commit.
type output struct {
	file   *os.File
	mask   fs.FileMode // The permissions that it must not have.
	name   string      // As the user typed it.
	target string      // What commit replaces; empty for stdout, a device or a pipe.
}

func createOutput(ctx context.Context, path string) (*output, error) {
	return createMasked(ctx, path, 0)
}

// createSecret is createOutput for a file that only its owner may ever read.
func createSecret(ctx context.Context, path string) (*output, error) {
	return createMasked(ctx, path, 0o177)
}

func createMasked(ctx context.Context, path string, mask fs.FileMode) (*output, error) {
	o := &output{file: os.Stdout, name: path, mask: mask}
	if path == "-" {
		return o, nil
	}
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && path != "" && !os.IsPathSeparator(path[len(path)-1]):
		err = o.createBeside(nil)
	case err != nil:
	case old.IsDir():
		return nil, fmt.Errorf("%s is a folder; name the file to write in it", display(path))
	case isStdout(old):
	default:
		// Opening it also refuses a file that its owner has protected, which a rename would not.
		if o.file, err = open(ctx, path, os.O_WRONLY); err == nil && old.Mode().IsRegular() {
			_ = o.file.Close() // Nothing was written.
			err = o.createBeside(old)
		}
	}
	if err != nil {
		return nil, fileError("write", path, err)
	}
	return o, nil
}

func isStdout(info fs.FileInfo) bool {
	out, err := os.Stdout.Stat()
	return err == nil && os.SameFile(info, out)
}

func (o *output) createBeside(old fs.FileInfo) (err error) {
	o.target = followLinks(o.name)
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	mode &^= o.mask
	dir, _ := filepath.Split(o.target)
	o.file, err = os.OpenFile(dir+".shoal-"+rand.Text()[:10]+".part", os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err == nil && old != nil {
		// Some file systems have neither owners nor modes, and only root may give a file away.
		_ = copyOwner(o.file, old)
		_ = o.file.Chmod(mode)
	}
	return err
}

// followLinks finds the file that a write to path would land in, even one that
// does not exist yet. The caller's Stat has ruled out a loop.
func followLinks(path string) string {
	for range 255 {
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(next) {
			dir, _ := filepath.Split(path)
			next = dir + next // Not Join: ".." after a linked folder is not lexical.
		}
		path = next
	}
	return path
}

func (o *output) Write(p []byte) (int, error) {
	n, err := o.file.Write(p)
	if err != nil {
		err = fileError("write", o.name, err)
	}
	return n, err
}

// commit makes what was written the content of FILE.
func (o *output) commit() error {
	if o.target == "" {
		return nil
	}
	// Without the sync, a power cut could leave an empty file in place of the old one.
	err := o.file.Sync()
	if err == nil {
		err = o.file.Close()
	}
	if err == nil {
		err = os.Rename(o.file.Name(), o.target)
	}
	if err != nil {
		return fileError("write", o.name, err)
	}
	o.target = ""
	return nil
}

// close discards whatever was not committed.
func (o *output) close() {
	if o.file != os.Stdout {
		_ = o.file.Close()
	}
	if o.target != "" {
		_ = os.Remove(o.file.Name())
	}
}
