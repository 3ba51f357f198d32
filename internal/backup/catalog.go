package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

var recordKey = regexp.MustCompile(`^(?:` + manifests + `|` + drafts + `)(` + imageIDPattern + `)/(` + idPattern + `)\.json$`)

func (r ref) key(folder string) string { return folder + r.image + "/" + r.id + ".json" }

func (m *Manifest) ref() ref { return ref{m.Image.ID, m.ID} }

// Record is a stored manifest, or what is known of one that cannot be read.
type Record struct {
	ID, ImageID string
	Manifest    *Manifest // Nil if Damage is set.
	Damage      error

	modified time.Time
}

func (r Record) ref() ref { return ref{r.ImageID, r.ID} }

func (s *Store) putManifest(ctx context.Context, folder string, m *Manifest) error {
	text, err := m.encode()
	if err != nil {
		return err
	}
	return s.put(ctx, m.ref().key(folder), text, sumOf(text), "application/json")
}

func (s *Store) getManifest(ctx context.Context, folder string, at ref) (*Manifest, error) {
	key := at.key(folder)
	text, err := s.get(ctx, key, maxManifest, nil)
	if err != nil {
		return nil, err
	}
	m, err := decodeManifest(text)
	if err != nil {
		return nil, s.damage(key, "%v", err)
	}
	if m.ref() != at {
		return nil, s.damage(key, "is the manifest of another backup")
	}
	return m, nil
}

// records reads the manifests or the drafts of an image, or with "" of all. Each image's are
// together, oldest first, and those that cannot be read come last among them.
func (s *Store) records(ctx context.Context, folder, image string) ([]Record, error) {
	var (
		mu  sync.Mutex
		all []Record
	)
	if image != "" {
		image += "/"
	}
	err := each(ctx, s.list(ctx, folder+image), func(ctx context.Context, o object) error {
		parts := recordKey.FindStringSubmatch(o.key)
		if parts == nil {
			return nil
		}
		r := Record{ImageID: parts[1], ID: parts[2], modified: o.modified}
		r.Manifest, r.Damage = s.getManifest(ctx, folder, r.ref())
		if isAbsent(r.Damage) { // It has been removed since it was listed.
			return nil
		}
		if r.Damage != nil && !isDamage(r.Damage) {
			return r.Damage
		}
		mu.Lock()
		defer mu.Unlock()
		all = append(all, r)
		return nil
	})
	slices.SortFunc(all, func(a, b Record) int {
		switch {
		case a.ImageID != b.ImageID || a.Manifest == nil && b.Manifest == nil:
			return cmp.Or(cmp.Compare(a.ImageID, b.ImageID), cmp.Compare(a.ID, b.ID))
		case a.Manifest == nil:
			return 1
		case b.Manifest == nil:
			return -1
		}
		return byAge(a.Manifest, b.Manifest)
	})
	return all, err
}

func isDamage(err error) bool {
	_, ok := errors.AsType[*DamageError](err)
	return ok
}

// Filter chooses backups. An empty field lets all pass.
type Filter struct {
	Image    string // An ID, or NAME or POOL/NAME as it was in any of the image's backups.
	Snapshot string
	Backup   string // An ID.
}

// ErrChoice is matched when a Filter fits no backup, or does not settle which is meant.
var ErrChoice = errors.New("no one backup is chosen")

// ErrNoBackup is matched, beside ErrChoice, when no backup fits.
var ErrNoBackup = errors.New("no backup fits")

type noBackupError struct{ choiceError }

func (noBackupError) Is(target error) bool { return target == ErrNoBackup }

type choiceError string

func (e choiceError) Error() string { return string(e) }
func (choiceError) Unwrap() error   { return ErrChoice }

// List gives the backups that pass, and those that cannot be read and might. Each image's
// are together, oldest first.
func (s *Store) List(ctx context.Context, f Filter) ([]Record, error) {
	all, err := s.records(ctx, manifests, "")
	return f.apply(all), err
}

// Unfinished gives the drafts of backups that are under way, or were killed.
func (s *Store) Unfinished(ctx context.Context) ([]Record, error) { return s.records(ctx, drafts, "") }

func (f Filter) apply(all []Record) []Record {
	named := make(map[string]bool) // Has each image of which a manifest can be read.
	for _, r := range all {
		if m := r.Manifest; m != nil {
			named[r.ImageID] = named[r.ImageID] || f.Image == m.Image.Name || f.Image == m.Image.Pool+"/"+m.Image.Name
		}
	}
	return slices.DeleteFunc(all, func(r Record) bool {
		fits, known := named[r.ImageID]
		mayFit := f.Image == "" || f.Image == r.ImageID || fits || !known && !isImageID(f.Image)
		return !mayFit || f.Backup != "" && f.Backup != r.ID ||
			f.Snapshot != "" && r.Manifest != nil && r.Manifest.Snapshot.Name != f.Snapshot
	})
}

// Find is List for which no backup is an error.
func (s *Store) Find(ctx context.Context, f Filter) ([]Record, error) {
	found, err := s.List(ctx, f)
	if err != nil || len(found) > 0 {
		return found, err
	}
	text := fmt.Sprintf("%v has no backup", s)
	for _, part := range [][2]string{{" %q", f.Backup}, {" of snapshot %q", f.Snapshot}, {" of image %q", f.Image}} {
		if part[1] != "" {
			text += fmt.Sprintf(part[0], part[1])
		}
	}
	return nil, noBackupError{choiceError(text)}
}

// Latest gives the newest backup that passes. It never guesses: not among images, nor among
// snapshots of one name, nor that a manifest which it cannot read is an older one.
func (s *Store) Latest(ctx context.Context, f Filter) (*Manifest, error) {
	found, err := s.Find(ctx, f)
	if err != nil {
		return nil, err
	}
	var images, snapshots []string
	for i, r := range found {
		m := r.Manifest
		if m == nil {
			return nil, r.Damage
		}
		var next *Manifest
		if i+1 < len(found) {
			next = found[i+1].Manifest
		}
		if next == nil || next.Image.ID != m.Image.ID {
			images = append(images, fmt.Sprintf("%s/%s (%s)", m.Image.Pool, m.Image.Name, m.Image.ID))
		}
		if next == nil || next.Snapshot.ID != m.Snapshot.ID {
			snapshots = append(snapshots, m.ID)
		}
	}
	switch {
	case len(images) > 1:
		return nil, choiceError(fmt.Sprintf("%v has backups of %d images: %s", s, len(images), some(images)))
	case len(snapshots) > 1 && f.Snapshot != "":
		return nil, choiceError(fmt.Sprintf("%d snapshots were called %q, in the backups %s", len(snapshots), f.Snapshot, some(snapshots)))
	}
	return found[len(found)-1].Manifest, nil
}

func some(names []string) string {
	const most = 5
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}
