//go:build linux

package freezer

import (
	"errors"
	"sync"
	"time"
)

// freezePoll is how often a freeze is looked at until every process has stopped.
const freezePoll = 2 * time.Millisecond

// ErrOver says that the pause has reached its limit, or that the helper is stopping.
var ErrOver = errors.New("the pause is over")

// Budget is the part of a pause's limit that can be worked in. The rest is for a thaw that comes late.
func Budget(limit time.Duration) time.Duration {
	return limit - min(limit/4, 250*time.Millisecond)
}

// Pause is the one pause that a helper may make. Its zero value has not begun. It is safe for concurrent use.
type Pause struct {
	mu sync.Mutex
	// marked are the pods that may be frozen.
	marked []Cgroup
	span   span
	timer  *time.Timer

	over    bool
	lasted  time.Duration
	thawErr error
}

// Begin returns once all the pods' processes have stopped. Whether it fails or not, the caller calls End.
// A timer does so when the limit's Budget has run out, since the caller may be stuck in a disk by then.
func (p *Pause) Begin(pods []Cgroup, limit time.Duration) error {
	if err := p.mark(pods, limit); err != nil {
		return err
	}
	for {
		if frozen, err := p.freeze(); frozen || err != nil {
			return err
		}
		time.Sleep(freezePoll)
	}
}

func (p *Pause) mark(pods []Cgroup, limit time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over {
		return ErrOver
	}
	now := time.Now()
	p.span = span{From: now, To: now.Add(Budget(limit))}
	p.timer = time.AfterFunc(p.span.length(), func() { _ = p.End() }) // The caller's own End gets the error.
	for _, pod := range pods {
		if err := pod.mark(p.span); err != nil {
			return err
		}
		p.marked = append(p.marked, pod)
	}
	return nil
}

// freeze asks again each time, since cgroup v1 can miss a process that is forking.
func (p *Pause) freeze() (frozen bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over || p.span.left() <= 0 {
		return false, ErrOver
	}
	for _, pod := range p.marked {
		if err := pod.write(pod.version.freeze); err != nil {
			return false, err
		}
	}
	for _, pod := range p.marked {
		if frozen, err := pod.isFrozen(); !frozen {
			return false, err
		}
	}
	return true, nil
}

// Check fails with ErrOver once the pause has ended.
func (p *Pause) Check() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over {
		return ErrOver
	}
	return nil
}

// End thaws the pods, and keeps them from being frozen later. It can be repeated.
func (p *Pause) End() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.over = true
	if len(p.marked) > 0 {
		for _, pod := range p.marked {
			p.thawErr = errors.Join(p.thawErr, pod.release(p.span), pod.undoLateFreeze(p.span))
		}
		p.marked, p.lasted = nil, time.Since(p.span.From)
	}
	return p.thawErr
}

// Lasted is the length of a pause that has begun and ended, and otherwise zero.
func (p *Pause) Lasted() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lasted
}

// StopTimer is the last call. It thaws nothing, so a test that stages a crash finds what a real one leaves.
func (p *Pause) StopTimer() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
	}
}
