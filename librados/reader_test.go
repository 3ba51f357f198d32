package librados_test

import (
	"io"
	"testing"

	"github.com/shoal-storage/shoal/librados"
)

func TestReaderAfterAChangeOfAttrs(t *testing.T) {
	e := newEnv(t, smallParts)
	data := random(1, 3*part)
	readAcrossChange := func(name string) ([]byte, error) {
		r, err := e.pool.Open(e.ctx, name)
		e.ok(err)
		defer r.Close()
		e.ok(errOf(e.pool.Do(e.ctx, name, librados.SetXattr("k", nil), librados.SetOmap("k", nil))))
		return io.ReadAll(r)
	}
	e.stream("striped", data)
	e.put("small", string(data[:part]))
	for name, want := range map[string][]byte{"striped": data, "small": data[:part]} {
		got, err := readAcrossChange(name)
		e.ok(err)
		e.same(got, want)
	}
	e.put("large", string(data))
	got, err := readAcrossChange("large")
	e.fails(err, librados.ErrChanged)
	e.same(got, data[:part])
}
