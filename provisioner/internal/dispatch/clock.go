package dispatch

import (
	"sync"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// shortestCheckLifetime leaves a busy kubelet the time to start a helper.
const shortestCheckLifetime = 30 * time.Second

// CheckLifetime is how long after its Check a job that Expires may begin. It grows with
// --helper-start-timeout, which is what an admin of slow nodes raises.
func (d *Dispatcher) CheckLifetime() time.Duration {
	return max(shortestCheckLifetime, d.config.StartTimeout/4)
}

// nodeClocks knows how far each node's clock is ahead of ours, so that a deadline means the same there.
type nodeClocks struct {
	mu    sync.Mutex
	ahead map[string]time.Duration
}

// note errs towards an earlier deadline, since the answer took some time to arrive.
func (c *nodeClocks) note(node string, answer task.Answer) {
	if answer.Time.IsZero() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ahead == nil {
		c.ahead = map[string]time.Duration{}
	}
	c.ahead[node] = time.Until(answer.Time)
}

func (c *nodeClocks) forget(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.ahead, node)
}

func (c *nodeClocks) now(node string) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Add(c.ahead[node])
}
