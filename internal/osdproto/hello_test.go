package osdproto

import (
	"strings"
	"testing"

	"github.com/shoal-storage/shoal/internal/buf"
	"github.com/shoal-storage/shoal/internal/object"
	"github.com/shoal-storage/shoal/rados"
)

func FuzzHello(f *testing.F) {
	f.Add(Hello{Instance: 1 << 63, PID: 7, Program: strings.Repeat("x", 200)}.Append(nil))
	f.Fuzz(func(t *testing.T, head []byte) {
		if h, err := DecodeHello(head); err == nil {
			if again, err := DecodeHello(h.Append(nil)); err != nil || again != h {
				t.Fatalf("%+v came back as %+v, %v", h, again, err)
			}
		}
	})
}

// An op that looked like another at the gate would escape its cap.
func FuzzPeekAgreesWithDecode(f *testing.F) {
	f.Add((&Op{Kind: Read, Pool: 3, Waited: 1e9, Key: object.NewKey(strings.Repeat("n", rados.MaxNamespace), strings.Repeat("o", rados.MaxName))}).Append(nil))
	f.Fuzz(func(t *testing.T, head []byte) {
		start := head[:min(len(head), 8<<10)]
		peeked, kind := PeekOp(start), PeekKind(start)
		if op, err := decodeOp(head, buf.Buf{}); err == nil && (peeked != op.Preview() || kind != op.Kind) {
			t.Fatalf("%+v looked like %+v", op, peeked)
		}
	})
}
