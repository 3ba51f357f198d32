// Package keyring keeps a gateway's copy of the cluster's S3 keys.
//
// It holds all of them, and the monitors send each change as it happens. So a known
// key costs no round trip, an unknown one costs no memory, and every key goes on
// working while the monitors have no quorum.
package keyring

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-storage/shoal/internal/sleep"
	"github.com/shoal-storage/shoal/librados"
)

const (
	// checkGap is the least time between two questions about unknown keys.
	checkGap = 20 * time.Millisecond
	// checkWait bounds one such question. It outlasts an election.
	checkWait = 3 * time.Second
	// retryGap follows a failure that librados does not retry by itself.
	retryGap = time.Second
)

// Source is the part of *librados.Client that a Keyring uses.
type Source interface {
	SyncAccessKeys(context.Context, *librados.AccessKeySet, ...librados.AccessKeyOption) (*librados.AccessKeySet, error)
}

// Keyring is safe for concurrent use.
type Keyring struct {
	source Source
	log    *slog.Logger
	set    atomic.Pointer[librados.AccessKeySet]
	// life ends with Close, or when the cluster refuses the gateway's own key.
	life   context.Context
	end    context.CancelCauseFunc
	loops  sync.WaitGroup
	wanted chan struct{} // Has a token while next has waiters.

	mu   sync.Mutex
	next *question // Not begun yet, so its answer is newer than any of its waiters.
}

// question is one call to the monitors, on behalf of any number of lookups.
type question struct {
	done chan struct{}
	err  error
}

var errClosed = errors.New("the keyring is closed")

// Open reads the keys, and follows their changes until Close. The context covers only
// this call. A nil logger discards.
func Open(ctx context.Context, source Source, log *slog.Logger) (*Keyring, error) {
	set, err := source.SyncAccessKeys(ctx, nil)
	if err != nil {
		return nil, err
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	k := &Keyring{source: source, log: log, wanted: make(chan struct{}, 1)}
	k.set.Store(set)
	k.life, k.end = context.WithCancelCause(context.WithoutCancel(ctx))
	k.loops.Go(k.follow)
	k.loops.Go(k.runChecks)
	return k, nil
}

// Close makes every lookup fail.
func (k *Keyring) Close() {
	k.end(errClosed)
	k.loops.Wait()
}

// Done is closed once every lookup fails, and Err says why.
func (k *Keyring) Done() <-chan struct{} { return k.life.Done() }

// Err is nil until Done. It matches fs.ErrPermission if the gateway's own key was revoked.
func (k *Keyring) Err() error { return context.Cause(k.life) }

// Lookup returns the key with this id. The error matches fs.ErrNotExist only if the
// monitors have confirmed, since the call began, that there is none.
func (k *Keyring) Lookup(ctx context.Context, id string) (librados.AccessKey, error) {
	if k.life.Err() != nil {
		return librados.AccessKey{}, k.Err()
	}
	if key, ok := k.set.Load().Lookup(id); ok {
		return key, nil
	}
	c := k.ask()
	select {
	case <-c.done:
	case <-k.life.Done():
		return librados.AccessKey{}, k.Err()
	case <-ctx.Done():
		return librados.AccessKey{}, context.Cause(ctx)
	}
	if key, ok := k.set.Load().Lookup(id); ok {
		return key, nil
	}
	if c.err != nil {
		return librados.AccessKey{}, c.err
	}
	return librados.AccessKey{}, fmt.Errorf("S3 key %.40q: %w", id, fs.ErrNotExist)
}

func (k *Keyring) ask() *question {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.next == nil {
		k.next = &question{done: make(chan struct{})}
		k.wanted <- struct{}{}
	}
	return k.next
}

// runChecks asks one question at a time, however many lookups miss.
func (k *Keyring) runChecks() {
	for k.life.Err() == nil {
		select {
		case <-k.wanted:
		case <-k.life.Done():
			return
		}
		k.mu.Lock()
		c := k.next
		k.next = nil
		k.mu.Unlock()

		ctx, cancel := context.WithTimeout(k.life, checkWait)
		c.err = k.sync(ctx)
		cancel()
		close(c.done)
		sleep.Whole(k.life, checkGap)
	}
}

func (k *Keyring) follow() {
	for failing := false; k.life.Err() == nil; {
		err := k.sync(k.life, librados.AwaitAccessKeyChange())
		if err != nil && k.life.Err() == nil {
			if !failing {
				k.log.Warn("changes of S3 keys do not arrive", "err", err)
			}
			sleep.Whole(k.life, retryGap)
		}
		failing = err != nil
	}
}

func (k *Keyring) sync(ctx context.Context, opts ...librados.AccessKeyOption) error {
	set, err := k.source.SyncAccessKeys(ctx, k.set.Load(), opts...)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, librados.ErrClosed) {
		k.end(err) // It would never hear of a removal again.
	}
	if err != nil {
		return err
	}
	// The answers of the two loops may overtake each other.
	for {
		if old := k.set.Load(); old.Version() >= set.Version() || k.set.CompareAndSwap(old, set) {
			return nil
		}
	}
}
