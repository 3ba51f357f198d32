package catalog

import (
	"testing"
	"time"

	"github.com/shoal-storage/shoal/internal/codec"
	"github.com/shoal-storage/shoal/librados"
)

func (e *env) registered(writer id) bool {
	return len(ok(e.c.cluster.get(e.ctx, directory, writer.in(writerKeys)))(e.T)) > 0
}

func (e *env) locked(writer id) bool {
	return len(ok(e.c.cluster.pool.LockHolders(e.ctx, writerLock(writer)))(e.T)) > 0
}

func TestAGatewayThatDiesBetweenWritesLeavesNoLock(t *testing.T) {
	e := newEnv(t)
	client := ok(librados.Connect(e.ctx, e.cluster.ConfPath()))(t)
	defer client.Close()
	c := ok(Open(ok(client.Pool(e.ctx, e.pool.Name()))(t), Options{Passive: true, WriterTTL: 2 * time.Second}))(t)
	defer c.Close()
	ok(c.Bucket(bucketName, nil).Put(e.ctx, "k", bodyOf(random(1, 20_000)), Attrs{}, nil))(t)
	writer, stillborn := c.writers.current.id, newID()
	e.must(c.register(e.ctx, stillborn, false))

	ok(e.c.Collect(e.ctx, true))(t)
	if !e.locked(writer) || !e.registered(writer) || e.registered(stillborn) {
		t.Fatal("a sweep must keep the live writer, and only that")
	}
	e.must(client.Close())
	ok(e.c.Collect(e.ctx, true))(t)
	if e.locked(writer) || e.registered(writer) {
		t.Fatal("the dead writer is left")
	}

	own := e.c.writers.current.id
	if e.c.Close(); e.locked(own) || e.registered(own) {
		t.Fatal("a writer that has closed is left")
	}
}

func TestASweepKeepsAWriterThatTookItsLockMeanwhile(t *testing.T) {
	e, writer := newEnv(t), newID()
	found := ok(e.c.takeOver(e.ctx, writer))(t)
	e.must(found.Unlock(e.ctx))
	lock := ok(e.c.lockRegistered(e.ctx, writer))(t)
	e.must(e.c.unregister(found, writer, codec.Bool(nil, false)))
	if !e.registered(writer) || !e.locked(writer) {
		t.Fatal("nothing names the lock")
	}
	e.must(lock.Unlock(e.ctx))
}
