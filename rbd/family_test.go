package rbd

import (
	"io"
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/librados"
)

func TestParentsPoolIsRemoved(t *testing.T) {
	ctx, base, p := t.Context(), newPool(t), newPool(t)
	create(t, base, "gold", ObjectSize)
	must(t, CreateSnapshot(ctx, base, "gold", "s"))
	must(t, Clone(ctx, base, "gold", "s", base, "near"))
	must(t, CheckPoolRemoval(ctx, base))
	must(t, Clone(ctx, base, "gold", "s", p, "vm"))
	refused(t, CheckPoolRemoval(ctx, base), ErrHasChildren, p.Name()+"/vm")
	must(t, CheckPoolRemoval(ctx, p))

	must(t, base.Client().RemovePool(ctx, base.Name()))
	if parent := stat(t, p, "vm").Parent; !parent.Gone {
		t.Fatalf("the parent is %+v", parent)
	}
	err := Export(ctx, p, "vm", io.Discard)
	refused(t, err, librados.ErrNoPool, "its parent", "has been removed")
	if strings.Count(err.Error(), "/vm") != 1 {
		t.Fatalf("error %q does not name the image once", err)
	}
}
