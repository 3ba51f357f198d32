package embedded

import (
	"log/slog"

	"github.com/shoal-storage/shoal/internal/provision"
	"github.com/shoal-storage/shoal/rados"
)

// Option changes how Start sets a cluster up. An existing folder keeps the
// settings that it was made with, and Start refuses an option that contradicts them.
type Option func(*settings)

type settings struct {
	spec   provision.Spec
	logger *slog.Logger
	err    error
}

var defaults = provision.Spec{Mons: 1, OSDs: 3, OSDSize: 1 << 30}

// positive keeps a zero from passing for "the default".
func (s *settings) positive(option string, n int64) {
	if n <= 0 {
		s.err = rados.Errorf(rados.Invalid, "the option %s needs a positive number, not %d", option, n)
	}
}

// Monitors sets the number of monitors: 1 (the default), 3 or 5.
func Monitors(n int) Option {
	return func(s *settings) { s.spec.Mons = n; s.positive("Monitors", int64(n)) }
}

// OSDs sets the number of storage daemons, 3 by default. Each counts as a host.
func OSDs(n int) Option {
	return func(s *settings) { s.spec.OSDs = n; s.positive("OSDs", int64(n)) }
}

// OSDSize sets the bytes that each OSD preallocates: 1 GiB by default, and at
// least 256 MiB.
func OSDSize(bytes int64) Option {
	return func(s *settings) { s.spec.OSDSize = bytes; s.positive("OSDSize", bytes) }
}

// Wire sets the wire mode, rados.WireSecure by default.
func Wire(mode rados.WireMode) Option { return func(s *settings) { s.spec.Wire = mode } }

// WithLogger receives the daemons' logs. Without it the cluster prints nothing.
func WithLogger(l *slog.Logger) Option { return func(s *settings) { s.logger = l } }
