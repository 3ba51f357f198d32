package volume

import (
	"context"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/internal/fs/meta"
)

// The questions that mounts ask each other start with one of these.
const (
	askRecall = 1 // An inode and a mount: hand the lease over. The answer is empty.
	askHeld   = 2 // A list of orphans: answer a byte for each, which is 0 to let it go.
)

func recallOf(ino meta.Ino, to meta.MountID) []byte {
	return codec.Fixed(codec.Uint([]byte{askRecall}, ino), to)
}

func heldOf(orphans []meta.Orphan) []byte {
	b := codec.Uint([]byte{askHeld}, len(orphans))
	for _, o := range orphans {
		b = codec.Uint(b, o.Ino)
	}
	return b
}

func (v *Volume) answer(ctx context.Context, question []byte) []byte {
	r := codec.NewReader(question)
	switch r.Byte() {
	case askRecall:
		if ino, to := meta.Ino(r.Uint()), meta.MountID(r.Fixed()); r.End() == nil {
			v.handOver(ctx, ino, to)
		}
	case askHeld:
		inos := codec.ReadList(&r, meta.OrphanBatch, 1, func(r *codec.Reader) meta.Ino { return meta.Ino(r.Uint()) })
		if r.End() != nil {
			return nil
		}
		var answer []byte
		for _, ino := range inos {
			answer = codec.Bool(answer, v.holds(ino))
		}
		return answer
	}
	return nil
}

// handOver gives a lease straight to the mount that asked, so two writers take turns.
func (v *Volume) handOver(ctx context.Context, ino meta.Ino, to meta.MountID) {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // By then it has asked again.
	defer cancel()
	f := v.fileOf(v.hold(ino))
	defer v.Forget(ino, 1)
	err := f.do(ctx, false, func() error {
		if time.Now().Before(f.keepUntil) {
			return nil // It asks again.
		}
		if _ = f.check(); f.lease == nil {
			if inode, err := v.store.Inode(v.life, ino, nil); err != nil || inode.Writer != v.store.Self().ID {
				return err
			}
			if err := f.prepare(v.life); err != nil {
				return err
			}
		}
		if err := f.settle(); err != nil || f.lease == nil {
			return err
		}
		if err := f.lease.HandOver(v.life, to); err != nil {
			return f.lose(err) // It may land yet, which only a claim that writes rules out.
		}
		f.lease = nil
		return nil
	})
	if err != nil && ctx.Err() == nil {
		v.opts.Logger.Warn("could not hand a file over to another mount", "inode", uint64(ino), "err", err)
	}
}

// holds reports whether the mount needs an orphan. Once it has said no, it opens it no more.
func (v *Volume) holds(ino meta.Ino) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := v.nodes[ino]
	if n == nil {
		return false
	}
	// An open may be on its way from a lookup that found the name.
	n.letGo = n.opens == 0 && !v.active[n.file] && (n.removed || time.Since(n.named) > linkTime)
	return !n.letGo
}

// letAllGo is for an unmount, after which the kernel releases nothing.
func (v *Volume) letAllGo() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, n := range v.nodes {
		n.opens, n.named = 0, time.Time{}
	}
}
