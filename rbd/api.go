package rbd

import (
	"context"
	"errors"
	"iter"

	"github.com/shoal-storage/shoal/librados"
)

type Image struct{}

var errU = errors.ErrUnsupported

func Create(ctx context.Context, p *librados.Pool, name string, size int64, opts ...Option) error {
	return errU
}
func Remove(ctx context.Context, p *librados.Pool, name string, opts ...Option) error { return errU }
func Rename(ctx context.Context, p *librados.Pool, name, to string, opts ...Option) error {
	return errU
}
func List(ctx context.Context, p *librados.Pool, opts ...Option) ([]string, error) { return nil, errU }
func Clone(ctx context.Context, p *librados.Pool, parent, snap string, dst *librados.Pool, child string, opts ...Option) error {
	return errU
}
func Copy(ctx context.Context, p *librados.Pool, name string, dst *librados.Pool, to string, opts ...Option) error {
	return errU
}
func Trash(ctx context.Context, p *librados.Pool, name string, opts ...Option) (id string, err error) {
	return "", errU
}
func ListTrash(ctx context.Context, p *librados.Pool, opts ...Option) ([]Trashed, error) {
	return nil, errU
}
func Restore(ctx context.Context, p *librados.Pool, id, name string, opts ...Option) error {
	return errU
}
func Purge(ctx context.Context, p *librados.Pool, id string, opts ...Option) error { return errU }
func Stat(ctx context.Context, p *librados.Pool, name string, opts ...Option) (Info, error) {
	return Info{}, errU
}
func Status(ctx context.Context, p *librados.Pool, name string, opts ...Option) (Use, error) {
	return Use{}, errU
}
func Usage(ctx context.Context, p *librados.Pool, name string, opts ...Option) ([]Space, error) {
	return nil, errU
}
func Children(ctx context.Context, p *librados.Pool, name string, opts ...Option) ([]Child, error) {
	return nil, errU
}
func Metadata(ctx context.Context, p *librados.Pool, name string, opts ...Option) (map[string]string, error) {
	return nil, errU
}
func SetMetadata(ctx context.Context, p *librados.Pool, name, key, value string, opts ...Option) error {
	return errU
}
func RemoveMetadata(ctx context.Context, p *librados.Pool, name, key string, opts ...Option) error {
	return errU
}
func CreateSnapshot(ctx context.Context, p *librados.Pool, name, snap string, opts ...Option) error {
	return errU
}
func RemoveSnapshot(ctx context.Context, p *librados.Pool, name, snap string, opts ...Option) error {
	return errU
}
func Rollback(ctx context.Context, p *librados.Pool, name, snap string, opts ...Option) error {
	return errU
}
func Resize(ctx context.Context, p *librados.Pool, name string, size int64, opts ...Option) error {
	return errU
}
func Flatten(ctx context.Context, p *librados.Pool, name string, opts ...Option) error { return errU }
func SetLimits(ctx context.Context, p *librados.Pool, name string, limits Limits, opts ...Option) error {
	return errU
}
func Open(ctx context.Context, p *librados.Pool, name string, opts ...Option) (*Image, error) {
	return nil, errU
}
func (img *Image) Name() string                                                         { return "" }
func (img *Image) Size() int64                                                          { return 0 }
func (img *Image) ReadOnly() bool                                                       { return false }
func (img *Image) Done() <-chan struct{}                                                { return nil }
func (img *Image) Err() error                                                           { return errU }
func (img *Image) Close() error                                                         { return errU }
func (img *Image) ReadAt(b []byte, off int64) (int, error)                              { return 0, errU }
func (img *Image) WriteAt(b []byte, off int64) (int, error)                             { return 0, errU }
func (img *Image) Read(ctx context.Context, b []byte, off int64, opts ...Option) error  { return errU }
func (img *Image) Write(ctx context.Context, b []byte, off int64, opts ...Option) error { return errU }
func (img *Image) Discard(ctx context.Context, off, n int64, opts ...Option) error      { return errU }
func (img *Image) WriteZeroes(ctx context.Context, off, n int64, opts ...Option) error  { return errU }
func (img *Image) Extents(ctx context.Context, off, n int64, opts ...Option) iter.Seq2[Extent, error] {
	return nil
}
func (img *Image) Changes(ctx context.Context, since string, opts ...Option) iter.Seq2[Change, error] {
	return nil
}
func (img *Image) Stat(ctx context.Context, opts ...Option) (Info, error)                { return Info{}, errU }
func (img *Image) CreateSnapshot(ctx context.Context, snap string, opts ...Option) error { return errU }
func (img *Image) RemoveSnapshot(ctx context.Context, snap string, opts ...Option) error { return errU }
func (img *Image) Rollback(ctx context.Context, snap string, opts ...Option) error       { return errU }
func (img *Image) Resize(ctx context.Context, size int64, opts ...Option) error          { return errU }
func (img *Image) Flatten(ctx context.Context, opts ...Option) error                     { return errU }
func (img *Image) SetLimits(ctx context.Context, limits Limits, opts ...Option) error    { return errU }
func createFilled(ctx context.Context, p *librados.Pool, name string, size int64, o options, fill func(*Image) error) error {
	return errU
}
func (img *Image) atomically(ctx context.Context, endSnap string, apply func() error) error {
	return errU
}
