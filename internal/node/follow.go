package node

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/internal/conf"
)

// PointAt puts the monitors' addresses into the host's client file and its OSDs'
// conf files. An OSD that runs reads them at its next start.
func (n *Node) PointAt(ctx context.Context, monitors []string) error {
	return n.editMonitors(ctx, func([]string) []string { return monitors })
}

// editMonitors goes on past a file that it cannot change.
func (n *Node) editMonitors(ctx context.Context, edit func(old []string) []string) error {
	lock, err := n.lock(ctx, filesLock)
	if err != nil {
		return err
	}
	defer lock.Close()
	changed := func(list *[]string) bool {
		old := *list
		*list = edit(old)
		return !slices.Equal(old, *list)
	}
	c, failed := n.Client()
	if failed == nil && changed(&c.Monitors) {
		failed = c.Write(c.Path)
	} else if errors.Is(failed, conf.ErrNoClient) {
		failed = nil
	}
	for _, d := range n.osds() {
		o, err := conf.LoadOSD(d.Dir)
		if err == nil && changed(&o.Monitors) {
			err = o.Write(d.Dir)
		}
		if !errors.Is(err, fs.ErrNotExist) { // It is being wiped.
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

func union(first, then []string) (all []string) {
	for _, addr := range slices.Concat(first, then) {
		if !slices.Contains(all, addr) {
			all = append(all, addr)
		}
	}
	return all
}

const (
	followEvery = 250 * time.Millisecond
	// After the whole cluster has moved, its first maps still have the old addresses.
	forgetAfter = 10 * time.Second
)

// Follow keeps the host's files up with the monitors' addresses, as a running
// daemon has them, until ctx ends. monitors gives nil while it does not know.
func (n *Node) Follow(ctx context.Context, monitors func() []string, log *slog.Logger) {
	tick := time.NewTicker(followEvery)
	defer tick.Stop()
	var last []string
	var forget <-chan time.Time
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-forget:
			err = n.PointAt(ctx, last)
		case <-tick.C:
			now := monitors()
			if slices.Equal(now, last) {
				continue
			}
			if last, forget = now, nil; now != nil {
				forget = time.After(forgetAfter)
				err = n.editMonitors(ctx, func(old []string) []string { return union(old, now) })
			}
		}
		if err != nil && ctx.Err() == nil {
			log.Warn("cannot note the monitors' addresses in this host's files", "cause", err)
		}
	}
}
