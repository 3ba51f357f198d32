// Package testcluster gives the tests of a package one cluster to share.
package testcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/shoal-storage/shoal/librados/embedded"
)

// OSDSize is that of each OSD.
const OSDSize = 256 << 20

// Shared is a cluster that starts when a test first asks for it.
type Shared struct {
	Options []embedded.Option
	Prepare func(context.Context, *embedded.Cluster) error // Unless nil, it runs once.

	once    sync.Once
	dir     string
	cluster *embedded.Cluster
	err     error
}

// Get returns the cluster.
func (s *Shared) Get() (*embedded.Cluster, error) {
	s.once.Do(func() { s.err = s.start(context.Background()) })
	return s.cluster, s.err
}

func (s *Shared) start(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp("", "shoal-test-"); err != nil {
		return err
	}
	s.cluster, err = embedded.Start(ctx, s.dir, append(s.Options, embedded.OSDSize(OSDSize))...)
	if err != nil || s.Prepare == nil {
		return err
	}
	return s.Prepare(ctx, s.cluster)
}

// Run is for TestMain. It runs the tests, removes the cluster, and returns the exit status.
func (s *Shared) Run(m *testing.M) int {
	status := m.Run()
	var err error
	if s.cluster != nil {
		err = s.cluster.Close()
	}
	if err = errors.Join(err, os.RemoveAll(s.dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return status
}
