package pg

import (
	"errors"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
)

// load calls then with the bytes of parts, and those of them that are bad.
func (p *PG) load(s *Step, parts Parts, then func(*Step, buf.Buf, []object.Range)) {
	s.Loads = append(s.Loads, Load{Parts: parts, then: then})
}

// Loaded passes on the outcome of a Load's Fill. Any error but bad blocks means that
// the store has failed or closed, which ends the OSD, so nothing is left to do.
func (p *PG) Loaded(s *Step, l Load, data buf.Buf, err error) {
	if bad, ok := errors.AsType[*object.BadBlocks](err); ok {
		l.then(s, data, bad.Ranges)
	} else if err == nil {
		l.then(s, data, nil)
	}
}
