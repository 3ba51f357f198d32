package store

import "github.com/shoal-storage/shoal/internal/store/index"

// IndexStats says how the index is keeping up.
func (s *Store) IndexStats() (index.Stats, error) { return s.index.Stats() }
