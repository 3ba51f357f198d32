package bench

import (
	"cmp"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

const opLogHeader = "generator,worker,op,target,bytes,start_ns,latency_ns,error\n"

// OpLog streams a line of CSV for each op through zstd. Its memory is fixed: ops
// wait for a writer that falls behind.
type OpLog struct {
	generator int
	out       io.Writer

	mu  sync.Mutex
	zip *zstd.Encoder // Nil once the frame has ended.
	err error
}

// NewOpLog starts a log with its header.
func NewOpLog(out io.Writer) *OpLog {
	l := newOpLog(out, 0)
	l.write([]byte(opLogHeader))
	return l
}

func newOpLog(out io.Writer, generator int) *OpLog {
	l := &OpLog{generator: generator, out: out}
	l.zip, l.err = zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(1<<20))
	return l
}

func (l *OpLog) appendOp(b []byte, worker int, prefix string, o outcome, began, took time.Duration) []byte {
	field := func(b []byte, n int64) []byte { return append(strconv.AppendInt(b, n, 10), ',') }
	b = field(field(b, int64(l.generator)), int64(worker))
	b = append(append(append(b, o.op.String()...), ','), prefix...)
	if o.target != noTarget {
		b = strconv.AppendInt(b, o.target, 10)
	}
	if o.err != nil {
		o.bytes = 0
	}
	b = field(field(field(append(b, ','), int64(o.bytes)), int64(began)), int64(took))
	if o.err != nil {
		b = append(b, csvText(o.err.Error())...)
	}
	return append(b, '\n')
}

// csvText gives a field of one line that neither a terminal nor a spreadsheet acts on.
func csvText(s string) string {
	s = strconv.QuoteToGraphic(s)
	s = strings.ReplaceAll(s[1:len(s)-1], `\"`, `""`)
	if strings.IndexAny(strings.TrimSpace(s), "=+-@") == 0 {
		s = "'" + s
	}
	return `"` + s + `"`
}

// write reports whether the log still works. Close gives the error.
func (l *OpLog) write(line []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		_, l.err = l.zip.Write(line)
	}
	return l.err == nil
}

// Close writes what is buffered, and returns the first error of any write. It may be repeated.
func (l *OpLog) Close() error {
	if l.zip != nil {
		l.err, l.zip = cmp.Or(l.err, l.zip.Close()), nil
	}
	return l.err
}
