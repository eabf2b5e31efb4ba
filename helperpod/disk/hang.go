//go:build linux

package disk

import (
	"slices"
	"sync"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
)

const (
	// hangLimit is longer than a sleeping drive takes to spin up.
	hangLimit = 15 * time.Second
	// watchInterval is the pause between two probes while the work goes on.
	watchInterval = 5 * time.Second
	// withdrawLimit is within the second that a helper gets to stop. A change that takes longer keeps its own lock only.
	withdrawLimit = 500 * time.Millisecond
)

func hangs(path string) error {
	return refuse(task.Hung, "%s does not answer", path)
}

// probeAll says which base paths hang. It asks them side by side, so that many take no longer than one.
func probeAll(count int, hangs func(index int) bool) []bool {
	hung := make([]bool, count)
	var probes sync.WaitGroup
	for i := range hung {
		probes.Go(func() { hung[i] = hangs(i) })
	}
	probes.Wait()
	return hung
}

// watch gives up the work if a disk hangs meanwhile, since the work may be stuck there with the other disks' locks held.
// The function that it returns ends the watch, and waits for a GiveUp that has begun.
func (n *node) watch(request task.Request, options Options) (end func()) {
	wasHung := make([]bool, len(n.bases))
	for i, b := range n.bases {
		wasHung[i] = causeOf(b.err) == task.Hung
	}
	ended := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		hung := wasHung
		for verdicts := make(chan []bool, 1); slices.Equal(hung, wasHung); {
			next := time.AfterFunc(watchInterval, func() {
				verdicts <- probeAll(len(wasHung), func(i int) bool { return wasHung[i] || options.Hangs(i) })
			})
			select {
			case hung = <-verdicts:
			case <-options.Stop:
				hung = nil
			case <-ended:
				next.Stop()
				return
			}
		}
		_ = n.pause.End() // The controller sends a Thaw after a helper that has given up.
		n.withdraw()
		options.GiveUp(postponed(request, hung))
	})
	return func() {
		close(ended)
		watching.Wait()
	}
}

// withdraw releases the locks, which a process that cannot exit would hold for ever.
func (n *node) withdraw() {
	withdrawn := make(chan struct{}, len(n.stores))
	for _, s := range n.stores {
		go func() {
			s.dir.Withdraw()
			withdrawn <- struct{}{}
		}()
	}
	deadline := time.After(withdrawLimit)
	for range n.stores {
		select {
		case <-withdrawn:
		case <-deadline:
			return
		}
	}
}

// postponed is the answer of a helper that has given up. It says nothing of a task, or of a disk that does not hang.
func postponed(request task.Request, hung []bool) task.Answer {
	unknown := refuse(task.Postponed, "the helper gave up in mid-work, because a disk stopped answering")
	answer := task.Answer{Version: task.Version}
	for range request.Tasks {
		answer.Results = append(answer.Results, result("", unknown))
	}
	for i, b := range request.Bases {
		fault := faultOf(b.Path, unknown)
		if i < len(hung) && hung[i] {
			fault = faultOf(b.Path, hangs(b.Path))
		}
		answer.Disks = append(answer.Disks, task.Disk{Fault: fault})
	}
	return answer
}
