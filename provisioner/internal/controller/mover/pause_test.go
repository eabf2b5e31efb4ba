package mover

import (
	"testing"
	"time"
)

func TestBandwidthLimitIsNoPartOfTheExpectedPause(t *testing.T) {
	// Of 110 seconds, 100 went into sending 1000 MiB at the limit.
	if got := rehearsalOf(1000<<20, 110*time.Second, 10<<20).pause; got != 17*time.Second {
		t.Errorf("got %s, want 10s to read, 5s to send and 2s to switch", got)
	}
}

func TestPassesGoOnWhileTheyShortenThePause(t *testing.T) {
	pass := func(mebibytes, seconds int64) rehearsal {
		return rehearsal{mebibytes << 20, time.Duration(seconds) * time.Second}
	}
	for name, test := range map[string]struct {
		before, latest rehearsal
		want           bool
	}{
		"a small volume":             {beforeFirstPass, pass(1, 4), false},
		"a large one":                {beforeFirstPass, pass(900, 9), true},
		"a first pass that resumed":  {beforeFirstPass, pass(1, 40), true},
		"writes as fast as the copy": {pass(900, 20), pass(800, 19), false},
		"one slow pass":              {pass(900, 20), pass(1, 90), true},
		"two slow passes":            {pass(1, 90), pass(1, 85), false},
	} {
		if got := test.latest.callsForAnother(test.before, time.Minute); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
