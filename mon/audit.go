package mon

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/auth"
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/internal/wire"
)

type authorKey struct{}

// withAuthor marks the context of a call, so that every command proposed under it
// is audited. Daemons and clients change nothing that an admin answers for.
func withAuthor(ctx context.Context, who auth.Identity) context.Context {
	if who.Role != auth.Admin && who.Role != auth.Node && who.Role != auth.Guest {
		return ctx
	}
	return context.WithValue(ctx, authorKey{}, who.String())
}

func authorOf(ctx context.Context) string {
	by, _ := ctx.Value(authorKey{}).(string)
	return by
}

// logAudit passes over the replay at the start, whose entries the last run has logged.
func (n *node) logAudit(e *monproto.AuditEntry) {
	if e != nil && n.replayed {
		n.log.Info("audit", "seq", e.Seq, "at", time.UnixMilli(e.Time).UTC(), "by", e.By, "change", e.Change, "result", e.Result)
	}
}

func (d *Monitor) audit(ctx context.Context, _ *wire.Conn, _ monproto.None) ([]monproto.AuditEntry, error) {
	return inspect(ctx, d, func(s *survey) ([]monproto.AuditEntry, error) { return s.state.Audit(), nil })
}
