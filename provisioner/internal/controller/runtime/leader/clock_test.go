package leader

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestTermIsOverByTheClockBeforeItsTimerHasRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term, end := context.WithCancel(t.Context())
		defer end()
		lock := &termLock{term: term, end: end}
		if err := lock.extend(func() error { return nil }); err != nil {
			t.Fatal(err)
		}
		// In a process that has just been thawed, the timer may be the last thing to run.
		lock.expiry.Stop()
		leading := termContext{term, lock}
		for _, isOver := range []bool{false, true} {
			time.Sleep(termLength / 2)
			if err := leading.Err(); (err != nil) != isOver {
				t.Errorf("want the term to be over: %t; got %v", isOver, err)
			}
		}
	})
}
