//go:build linux

package freezer

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// watchInterval is how soon a watchdog sees a mark, and a helper its watchdog.
const watchInterval = 50 * time.Millisecond

// Watch thaws the pods whenever their pause is overdue, and a last time when stop is closed.
// Meanwhile it holds a shared lock on their cgroups, which shows a helper that it is alive.
func Watch(pods []Cgroup, stop <-chan struct{}) error {
	for _, pod := range pods {
		dir, err := os.Open(pod.dir)
		if err != nil {
			return pod.wrap(err)
		}
		defer func() { _ = dir.Close() }() // Nothing is written to it.
		if err := unix.Flock(int(dir.Fd()), unix.LOCK_SH); err != nil {
			return pod.wrap(err)
		}
	}
	for ticks := time.Tick(watchInterval); ; {
		select {
		case <-stop:
			return thawMarked(pods)
		case <-ticks:
			// What fails is tried again, which is better than to leave the pods unwatched.
			_ = releaseWhenDue(pods, stop)
		}
	}
}

// AwaitWatchdog fails unless a Watch is at work on all the pods within the time.
func AwaitWatchdog(pods []Cgroup, patience time.Duration) error {
	start := time.Now()
	for _, pod := range pods {
		for !pod.isWatched() {
			if time.Since(start) >= patience {
				return pod.wrap(errors.New("the helper's watchdog does not run"))
			}
			time.Sleep(watchInterval)
		}
	}
	return nil
}

func (c Cgroup) isWatched() bool {
	dir, err := os.Open(c.dir)
	if err != nil {
		return false
	}
	defer func() { _ = dir.Close() }() // This also drops a lock that nobody else had.
	return errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// Thaw ends the pods' pause at once. It returns the length of their latest pause, if that ended after since.
func Thaw(pods []Cgroup, since time.Time) (lasted time.Duration, _ error) {
	if err := errors.Join(thawMarked(pods), releaseWhenDue(pods, nil)); err != nil {
		return 0, err
	}
	for _, pod := range pods {
		if last, _ := pod.read(lastAttribute); !last.To.Before(since) {
			lasted = max(lasted, last.length())
		}
	}
	return lasted, nil
}

// thawMarked leaves the marks. Until a pause is due to end, its helper may be alive and about to freeze.
func thawMarked(pods []Cgroup) (problems error) {
	for _, pod := range pods {
		mark, err := pod.read(markAttribute)
		if !mark.From.IsZero() {
			err = pod.thaw(mark)
		}
		problems = errors.Join(problems, err)
	}
	return problems
}

// releaseWhenDue waits for each pause that is under way to be due, unless stop is closed first.
func releaseWhenDue(pods []Cgroup, stop <-chan struct{}) (problems error) {
	for _, pod := range pods {
		mark, err := pod.read(markAttribute)
		if !mark.From.IsZero() {
			select {
			case <-time.After(mark.left()):
				err = pod.release(mark)
			case <-stop:
			}
		}
		problems = errors.Join(problems, err)
	}
	return problems
}
