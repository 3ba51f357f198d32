package cli

import (
	"errors"
	"fmt"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/poolprop"
	"github.com/shoal-storage/shoal/rados"
)

// erasure is the value of --ec.
type erasure rados.Erasure

func (e *erasure) Type() string { return "K+M" }

func (e *erasure) String() string { return poolprop.Code(&clustermap.Pool{Erasure: rados.Erasure(*e)}) }

func (e *erasure) Set(text string) error {
	parsed, err := poolprop.ParseErasure(text)
	*e = erasure(parsed)
	return err
}

// checkBeside refuses the flags that contradict a code. They are zero if they were not given.
func (e *erasure) checkBeside(copies, minSize int, ack rados.AckMode) error {
	switch code := rados.Erasure(*e); {
	case code.IsZero():
	case copies != 0 && copies != code.Shards():
		return fmt.Errorf("--ec %v makes %d shards of each object in place of copies; leave out --size", code, code.Shards())
	case ack == rados.AckQuorum:
		return errors.New("with --ec a write waits for every shard that is in use; leave out --ack")
	case minSize != 0 && (minSize < code.Data || minSize > code.Shards()):
		return fmt.Errorf("with --ec %v, --min-size is from %d, the fewest shards that give an object, to %d", code, code.Data, code.Shards())
	}
	return nil
}

// sizeOrCode fills a table's SIZE column.
func sizeOrCode(size int, code string) string {
	if code != "" {
		return display(code)
	}
	return fmt.Sprint(size)
}
