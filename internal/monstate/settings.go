package monstate

import (
	"github.com/shoal-storage/shoal/internal/monproto"
	"github.com/shoal-storage/shoal/rados"
)

// SetSettings replaces all settings.
func (s *State) SetSettings(settings rados.Settings) (rados.Epoch, error) {
	if settings == s.m.Settings {
		return s.m.Epoch, nil
	}
	inc := s.increment()
	inc.Settings = &settings
	next, err := s.m.Apply(inc)
	if err != nil {
		return 0, err
	}
	s.install(inc, next)
	return inc.Epoch, nil
}

// SetSetting changes one setting, so that changes of others are not undone.
func (s *State) SetSetting(req monproto.SetSetting) (rados.Epoch, error) {
	settings := s.m.Settings
	if err := settings.Set(req.Name, req.Value); err != nil {
		return 0, err
	}
	return s.SetSettings(settings)
}
