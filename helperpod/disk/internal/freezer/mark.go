//go:build linux

package freezer

import (
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// markAttribute is there from before a freeze until after its thaw. Its span ends when the thaw is due.
	markAttribute = "user.anynode.pause"
	// lastAttribute is the span of the latest pause that is over.
	lastAttribute = "user.anynode.last-pause"
)

// span is the time of a pause. It is zero for none.
type span struct {
	From, To time.Time
}

func (s span) length() time.Duration { return s.To.Sub(s.From) }

// left is the time until the span ends. A clock that is set back adds nothing beyond its length.
func (s span) left() time.Duration { return min(time.Until(s.To), s.length()) }

func (c Cgroup) read(attribute string) (s span, err error) {
	value := make([]byte, 128)
	n, err := unix.Getxattr(c.dir, attribute, value)
	if errors.Is(err, unix.ENODATA) || isGone(err) {
		return span{}, nil
	} else if err == nil {
		err = json.Unmarshal(value[:n], &s)
	}
	return s, c.wrap(err)
}

func (c Cgroup) store(attribute string, s span, flags int) error {
	value, _ := json.Marshal(s) // Recent times always encode.
	return c.wrap(unix.Setxattr(c.dir, attribute, value, flags))
}

// mark fails for a pod that somebody else has frozen, or is about to.
func (c Cgroup) mark(pause span) error {
	if thawed, err := c.isThawed(); err != nil {
		return err
	} else if !thawed {
		return c.wrap(errors.New("it is frozen already"))
	}
	err := c.store(markAttribute, pause, unix.XATTR_CREATE)
	if errors.Is(err, unix.EEXIST) {
		return c.wrap(errors.New("another helper is pausing it"))
	}
	return err
}

func (c Cgroup) hasMark(pause span) (bool, error) {
	mark, err := c.read(markAttribute)
	return !mark.From.IsZero() && mark.From.Equal(pause.From), err
}

// thaw lets the pod run, and notes how long it stood still.
func (c Cgroup) thaw(pause span) error {
	if thawed, _ := c.isThawed(); thawed {
		return nil
	}
	if err := c.write(c.version.thaw); isGone(err) {
		return nil
	} else if err != nil {
		return err
	}
	// The note only spaces pauses out and tells of them, so the thaw counts without it.
	_ = c.store(lastAttribute, span{From: pause.From, To: time.Now()}, 0)
	return nil
}

// release thaws the pod and takes the mark off, unless that is another pause's by now.
func (c Cgroup) release(pause span) error {
	if marked, err := c.hasMark(pause); !marked {
		return err
	}
	if err := c.thaw(pause); err != nil {
		return err
	}
	if err := unix.Removexattr(c.dir, markAttribute); !errors.Is(err, unix.ENODATA) && !isGone(err) {
		return c.wrap(err)
	}
	return nil
}

// undoLateFreeze is for the helper whose pause it was. If that was held up just before it froze
// the pod, the watchdog may have released the pod first, and no mark would lead anybody to it.
func (c Cgroup) undoLateFreeze(pause span) error {
	if mark, err := c.read(markAttribute); err != nil || !mark.From.IsZero() {
		return err
	}
	return c.thaw(pause)
}

// runsPerPause keeps a pod running for nine tenths of the time, however many copies are asked for.
const runsPerPause = 9

// RestLeft says how long the pods must still run before they may be paused again, for up to limit.
// A pause that overran, because its helper was lost, counts as one of that length.
func RestLeft(pods []Cgroup, least, limit time.Duration) (left time.Duration, _ error) {
	for _, pod := range pods {
		last, err := pod.read(lastAttribute)
		if err != nil {
			return 0, err
		}
		rest := span{From: last.To, To: last.To.Add(max(least, runsPerPause*min(last.length(), limit)))}
		left = max(left, rest.left())
	}
	return left, nil
}
