package rbd

import "sync"

// progress reports how far a pass over an image's objects has come.
type progress struct {
	mu          sync.Mutex
	report      func(done, total int64)
	done, total int64
}

func newProgress(o options, total int64) *progress {
	return &progress{report: o.onProgress, total: total}
}

// reach says that an object has been dealt with.
func (p *progress) reach(object int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done = max(p.done, (object+1)*ObjectSize); p.total > 0 {
		p.done = min(p.done, p.total)
	}
	p.report(p.done, p.total)
}

// alive says that the pass goes on, though it has come no further.
func (p *progress) alive() { p.reach(-1) }

// finish reports the end of the pass, unless that failed.
func (p *progress) finish(err error) error {
	if err == nil {
		p.reach(objectsIn(p.total) - 1)
	}
	return err
}
