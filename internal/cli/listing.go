package cli

import (
	"bufio"
	"cmp"
	"context"
	"os"
)

// listing prints the entries of a list of any length, as lines or as JSON.
type listing[T any] struct {
	out   *bufio.Writer
	array *jsonArray[T]
}

// stdout gives up on a full pipe when its context ends.
type stdout struct{ ctx context.Context }

func (s stdout) Write(p []byte) (int, error) {
	return await(s.ctx, func() (int, error) { return os.Stdout.Write(p) })
}

func newListing[T any](c call, list jsonList[T], asJSON bool) listing[T] {
	l := listing[T]{out: bufio.NewWriterSize(&watchedWriter{w: stdout{c.ctx}, dog: c.dog}, 64<<10)}
	if asJSON {
		l.array = list.open(l.out)
	}
	return l
}

func (l listing[T]) add(v T, line string) error {
	if l.array != nil {
		return l.array.add(v)
	}
	_, err := l.out.WriteString(line)
	return err
}

// end prints what is buffered. The listing has failed unless err is nil.
func (l listing[T]) end(err error) error {
	if err == nil && l.array != nil {
		err = l.array.end()
	}
	return cmp.Or(err, l.out.Flush())
}
