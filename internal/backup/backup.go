package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/shoal-storage/shoal/librados"
	"github.com/shoal-storage/shoal/rbd"
)

const (
	// lockTTL is how long a backup waits for one that was killed.
	lockTTL = 5 * time.Second
	// tidyTime bounds each step of the cleaning up after a failure or an interruption.
	tidyTime = 5 * time.Second
)

var errReplaced = errors.New("the image or one of its snapshots was removed or replaced meanwhile; run the backup again")

// Request says what to back up.
type Request struct {
	Pool     *librados.Pool
	Image    string
	Snapshot string // If empty, one is taken.
	Full     bool

	// Options are for every call on the image, such as rbd.OnProgress.
	Options []rbd.Option
	// Notef is told of tidying that was done or failed, which never fails the backup.
	Notef func(format string, args ...any)
}

// Result is a backup that is whole.
type Result struct {
	*Manifest
	Existed bool   // The snapshot had been backed up before, and nothing was written.
	WhyFull string // Set if a full backup was written.
}

// job is one run of Backup.
type job struct {
	Request
	store  *Store
	image  Image
	known  []*Manifest // This image's backups, oldest first.
	killed []*Manifest // The drafts that were found.
}

// Backup stores a snapshot: as the changes since an earlier one if that is in the store and
// in the image, and else in full. Only one backup of an image to a folder runs at a time.
func (s *Store) Backup(ctx context.Context, r Request) (Result, error) {
	info, err := rbd.Stat(ctx, r.Pool, r.Image)
	if err != nil {
		return Result{}, err
	}
	j := &job{Request: r, store: s, image: Image{
		Cluster: r.Pool.Client().ClusterID().String(), ID: info.ID, Pool: r.Pool.Name(), Namespace: r.Pool.Namespace(), Name: info.Name,
	}}
	// The lock leaves out the endpoint, since several may lead to one store. Losing it does no harm:
	// the rival then deletes this backup's draft, which makes that fail.
	lock, err := r.Pool.TryLock(ctx, "rbd backup "+info.ID+" "+sumOf([]byte(s.String())), librados.LockTTL(lockTTL))
	locked, _ := errors.AsType[*librados.LockedError](err)
	switch {
	case locked != nil:
		return Result{}, fmt.Errorf("another backup of the image to %v is running: %w", s, locked)
	case errors.Is(err, fs.ErrPermission) && r.Snapshot != "":
		return j.run(ctx, false) // A key that only reads can still back up, but must leave all tidying to others.
	case err != nil:
		return Result{}, err
	}
	defer tidily(ctx, lock.Unlock) //nolint:errcheck // It lapses by itself.
	return j.run(ctx, true)
}

// tidily runs a step of cleaning up, also if ctx has ended.
func tidily(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTime)
	defer cancel()
	return step(ctx)
}

func (j *job) run(ctx context.Context, locked bool) (Result, error) {
	if err := j.survey(ctx); err != nil {
		return Result{}, err
	}
	if locked {
		j.clearKilled(ctx)
	}
	m := &Manifest{Started: time.Now().UTC(), Image: j.image}
	m.ID = newID(m.Started)
	name := j.Snapshot
	if name == "" {
		name = j.store.ownPrefix() + m.ID
	}
	result, err := j.save(ctx, m, name)
	_, undecided := errors.AsType[undecidedError](err)
	switch {
	case err == nil && locked:
		j.dropOldSnapshots(ctx, result.Manifest)
	case err != nil && !undecided && j.Snapshot == "":
		// If this fails too, the next backup does it.
		_ = tidily(ctx, func(ctx context.Context) error { return rbd.RemoveSnapshot(ctx, j.Pool, j.Image, name) })
	}
	return result, err
}

func (j *job) survey(ctx context.Context) error {
	all, err := j.store.records(ctx, manifests, j.image.ID)
	for _, r := range all {
		if r.Manifest == nil {
			j.Notef("%v", r.Damage)
		} else if r.Manifest.Image.Cluster == j.image.Cluster {
			j.known = append(j.known, r.Manifest)
		}
	}
	return err
}

// clearKilled needs the lock, which shows that no earlier backup is running.
func (j *job) clearKilled(ctx context.Context) {
	unfinished, err := j.store.records(ctx, drafts, j.image.ID)
	for _, draft := range unfinished {
		if draft.Manifest != nil {
			j.killed = append(j.killed, draft.Manifest)
		}
	}
	// The snapshots go first, since a draft may be all that says whose one is.
	j.dropSnapshots(ctx, func(snap rbd.Snapshot) bool { return j.backupOf(snap) == nil })
	for _, draft := range unfinished {
		if err != nil {
			break
		}
		var freed int64
		if freed, err = j.store.abandon(ctx, draft); err == nil && freed > 0 {
			j.Notef("removed what the unfinished backup %s had left", draft.ID)
		}
	}
	if err != nil {
		j.Notef("cannot remove what unfinished backups have left: %v", err)
	}
}

// backupOf gives the latest backup of a snapshot, or nil.
func (j *job) backupOf(snap rbd.Snapshot) *Manifest {
	for _, m := range slices.Backward(j.known) {
		if m.Snapshot.is(snap) {
			return m
		}
	}
	return nil
}

// save fills in m, and stores the backup.
func (j *job) save(ctx context.Context, m *Manifest, name string) (Result, error) {
	if j.Snapshot == "" {
		if err := rbd.CreateSnapshot(ctx, j.Pool, j.Image, name, j.Options...); err != nil {
			return Result{}, err
		}
	}
	before, err := rbd.Stat(ctx, j.Pool, j.Image)
	if err != nil {
		return Result{}, err
	}
	img, err := rbd.Open(ctx, j.Pool, j.Image, rbd.AtSnapshot(name))
	if err != nil {
		return Result{}, err
	}
	defer img.Close()
	at := slices.IndexFunc(before.Snapshots, func(s rbd.Snapshot) bool { return s.Name == name })
	if at < 0 || before.ID != j.image.ID {
		return Result{}, errReplaced
	}
	snap := before.Snapshots[at]
	m.Snapshot = Snapshot{snap.ID, snap.Name, snap.Size, snap.Created.UTC(), j.isOwn(snap)}
	if err := j.confirm(ctx, img, m); err != nil {
		return Result{}, err
	}
	base, whyFull, err := j.chooseBase(ctx, before.Snapshots[:at+1])
	if err != nil {
		return Result{}, err
	}
	if base != nil && base.Snapshot.is(snap) {
		return Result{Manifest: base, Existed: true}, nil
	}
	return Result{Manifest: m, WhyFull: whyFull}, j.write(ctx, img, m, base)
}

// confirm checks that the open image has the snapshots of some backups. A snapshot is never renamed and
// never comes back, so its name has stood for no other since it was last seen.
func (j *job) confirm(ctx context.Context, img *rbd.Image, backups ...*Manifest) error {
	info, err := img.Stat(ctx)
	if err != nil {
		return err
	}
	for _, m := range backups {
		if info.ID != j.image.ID || m != nil && !slices.ContainsFunc(info.Snapshots, m.Snapshot.is) {
			return errReplaced
		}
	}
	j.Image = info.Name // For the tidying, which goes by name.
	return nil
}

// chooseBase finds the newest of some snapshots that has a whole backup. The last is the one to back up.
func (j *job) chooseBase(ctx context.Context, snaps []rbd.Snapshot) (base *Manifest, whyFull string, _ error) {
	switch {
	case j.Full:
		return nil, "that was asked for", nil
	case len(j.known) == 0:
		return nil, "this image has no backup there yet", nil
	}
	whyFull = "the image has no earlier snapshot that is backed up there"
	for i, snap := range slices.Backward(snaps) {
		m := j.backupOf(snap)
		if m == nil {
			continue
		}
		switch err := j.store.checkPresent(ctx, m); {
		case isDamage(err):
			j.Notef("backup %s is damaged: %v", m.ID, err)
			whyFull = "its base is damaged"
		case err != nil:
			return nil, "", err
		case len(m.Chain) >= j.store.maxChain && i < len(snaps)-1:
			return nil, fmt.Sprintf("the chain has reached %d backups", len(m.Chain)), nil
		default:
			return m, "", nil
		}
	}
	return nil, whyFull, nil
}

// undecidedError is a failure after which the manifest may be there, or may yet arrive. So all that
// it needs must stay, for the next backup to judge.
type undecidedError struct{ error }

func (e undecidedError) Unwrap() error { return e.error }

func (j *job) write(ctx context.Context, img *rbd.Image, m, base *Manifest) error {
	s := j.store
	if base != nil {
		m.Chain = slices.Clone(base.Chain)
	}
	m.Chain = append(m.Chain, newTally(m.ID).total())
	if err := j.upload(ctx, img, m, base); err != nil {
		_ = tidily(ctx, func(ctx context.Context) error { return s.undo(ctx, m, err) }) // Else the draft stays.
		return err
	}
	err := s.putManifest(ctx, manifests, m)
	if err == nil {
		err = s.checkDraft(ctx, m)
	}
	if errors.Is(err, errAbandoned) {
		// Another backup may have built on the manifest already, so this is a removal like any other.
		if _, _, err = s.Remove(ctx, Record{ID: m.ID, ImageID: m.Image.ID, Manifest: m}); err == nil {
			return errAbandoned
		}
	}
	if err != nil {
		return undecidedError{fmt.Errorf("backup %s may or may not have been completed: %w", m.ID, err)}
	}
	if err := s.remove(ctx, m.ref().key(drafts)); err != nil {
		j.Notef("the backup is whole, but its draft is left: %v", err)
	}
	return nil
}

// undo removes a backup that has failed before its manifest. The draft leads the next backup to whatever
// is left, so it goes last, and stays if a write that got no answer may still arrive.
func (s *Store) undo(ctx context.Context, m *Manifest, cause error) error {
	if _, err := s.deleteLink(ctx, m.ref()); err != nil {
		return err
	}
	if request, ok := errors.AsType[*RequestError](cause); ok && request.Op == opWrite {
		return nil
	}
	return s.remove(ctx, m.ref().key(drafts))
}

// upload does all that comes before the manifest.
func (j *job) upload(ctx context.Context, img *rbd.Image, m, base *Manifest) error {
	s, from := j.store, ""
	if err := s.putManifest(ctx, drafts, m); err != nil {
		return err
	}
	if base != nil {
		if _, err := s.getManifest(ctx, manifests, base.ref()); isAbsent(err) {
			return fmt.Errorf("its base, backup %s, has just been removed; run the backup again", base.ID)
		} else if err != nil {
			return err
		}
		from = base.Snapshot.Name
	}
	link, err := s.writeLink(ctx, m.ref(), func(ctx context.Context, w io.Writer) error {
		return img.ExportDiff(ctx, w, append(slices.Clip(j.Options), rbd.FromSnapshot(from))...)
	})
	if err != nil {
		return err
	}
	m.Chain[len(m.Chain)-1] = link
	if err := j.confirm(ctx, img, m, base); err != nil {
		return err
	}
	return s.checkDraft(ctx, m)
}

var errAbandoned = errors.New("the backup was taken for a leftover and removed while it ran")

func (s *Store) checkDraft(ctx context.Context, m *Manifest) error {
	_, err := s.getManifest(ctx, drafts, m.ref())
	if isAbsent(err) {
		return errAbandoned
	}
	return err
}
