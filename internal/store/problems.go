package store

import (
	"fmt"

	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

// maxProblems bounds what an audit lists.
const maxProblems = 1000

// problems is a bounded list of findings.
type problems struct {
	list    []string
	omitted int64
}

// add notes err, unless it is nil.
func (p *problems) add(subject fmt.Stringer, err error) {
	switch {
	case err == nil:
	case len(p.list) >= maxProblems:
		p.omitted++
	case subject == nil:
		p.list = append(p.list, err.Error())
	default:
		p.list = append(p.list, fmt.Sprintf("%s: %v", subject, err))
	}
}

func (p *problems) lines() []string {
	if p.omitted == 0 {
		return p.list
	}
	return append(p.list, fmt.Sprintf("and %d more problems", p.omitted))
}

// objectName is the subject of a problem with an object.
type objectName struct {
	pg    rados.PGID
	key   object.Key
	entry object.Seq // If set, the problem is with this pending entry for it.
}

func (n objectName) String() string {
	s := fmt.Sprintf("pg %s, object %q", n.pg, n.key.Name)
	if n.key.Namespace != "" {
		s += fmt.Sprintf(" in namespace %q", n.key.Namespace)
	}
	if n.key.Snap != 0 {
		s += fmt.Sprintf(" at snapshot %d", n.key.Snap)
	}
	if n.entry != 0 {
		s += fmt.Sprintf(", data of pending entry %d", n.entry)
	}
	return s
}

// rowName is the subject of a problem with a row that leads to no object.
type rowName []byte

func (n rowName) String() string { return fmt.Sprintf("row %q", []byte(n)) }
