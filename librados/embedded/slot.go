package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/shoal-storage/shoal/internal/lab"
)

var errClosed = errors.New("it was closed")

// slot is the place of one daemon, running or not.
type slot struct {
	name   lab.Daemon
	dir    string
	logger *slog.Logger

	mu      sync.Mutex
	running lab.Server
	retired bool
}

func (s *slot) current() lab.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running
}

func (s *slot) start(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retired {
		return fmt.Errorf("start %v: the cluster is closed", s.name)
	}
	if s.running != nil {
		select {
		case <-s.running.Done():
			_ = s.close() // It has failed and logged why; the caller wants a new one.
		default:
			return nil
		}
	}
	server, err := s.name.Kind.Start(ctx, s.dir, s.logger)
	if err != nil {
		return fmt.Errorf("start %v: %w", s.name, err)
	}
	s.running = server
	return nil
}

func (s *slot) stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.close()
}

// retire stops the daemon for good.
func (s *slot) retire() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	return s.close()
}

func (s *slot) close() error {
	server := s.running
	if server == nil {
		return nil
	}
	s.running = nil
	if err := unlessRemoved(cmp.Or(server.Err(), server.Close())); err != nil {
		return fmt.Errorf("%v: %w", s.name, err)
	}
	return nil
}
