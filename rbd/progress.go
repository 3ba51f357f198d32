package rbd

import "sync"

// progress reports how far into an image a pass or a transfer has come.
type progress struct {
	mu          sync.Mutex
	report      func(done, total int64)
	done, total int64 // A total of zero is unknown.
}

func newProgress(o options, total int64) *progress {
	return &progress{report: o.onProgress, total: total}
}

func (p *progress) reach(off int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done = max(p.done, off); p.total > 0 {
		p.done = min(p.done, p.total)
	}
	p.report(p.done, p.total)
}

// pass says that an object has been dealt with.
func (p *progress) pass(object int64) { p.reach((object + 1) * ObjectSize) }

// alive says that the work goes on, though it has come no further.
func (p *progress) alive() { p.reach(0) }

// asStep has a long call within the work report that it is moving, but not how far.
func (p *progress) asStep() Option { return OnProgress(func(int64, int64) { p.alive() }) }

// finish reports the end of the work, unless that failed.
func (p *progress) finish(err error) error {
	if err == nil {
		p.reach(p.total)
	}
	return err
}
