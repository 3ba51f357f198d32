package poolprop

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/shoal-storage/shoal/internal/clustermap"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// ParseErasure reads a code such as 4+2. It leaves the unit to the monitors. Its errors match rados.Invalid.
func ParseErasure(text string) (rados.Erasure, error) {
	number := func(text string) (int, bool) {
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
		return int(n), err == nil || errors.Is(err, strconv.ErrRange) // It is then the highest.
	}
	before, after, _ := strings.Cut(text, "+")
	data, isData := number(before)
	parity, isParity := number(after)
	var why string
	switch {
	case !isData || !isParity:
		why = "write the numbers of data and parity shards, as in 4+2"
	case data+parity > rados.MaxPoolSize:
		why = fmt.Sprintf("the limit is %d shards in all", rados.MaxPoolSize)
	case parity == 0:
		why = "it takes at least 1 parity shard, or the loss of any one disk would lose data"
	case data == 1:
		why = fmt.Sprintf("it takes at least 2 data shards; with 1 it would be a replicated pool of size %d", 1+parity)
	case data == 0:
		why = "it takes at least 2 data shards"
	default:
		return rados.Erasure{Data: data, Parity: parity}, nil
	}
	return rados.Erasure{}, rados.Errorf(rados.Invalid, "%.32q is not an erasure code: %s", text, why)
}

// Code gives a pool's erasure code as it is typed. It is empty for a replicated pool.
func Code(p *clustermap.Pool) string {
	if !p.Coded() {
		return ""
	}
	return p.Erasure.String()
}

func getErasure(p *clustermap.Pool) string {
	if !p.Coded() {
		return "none"
	}
	return Code(p)
}

func setErasure(*monproto.SetPool, string) error {
	return errors.New("a pool keeps the code that it was created with; make another with `shoal pool create NAME --ec 4+2`, and copy the data")
}
