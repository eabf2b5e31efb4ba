package plugin

import (
	"strings"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

func TestPlanWarnsOfALimitBelowTheShortestPause(t *testing.T) {
	for limit, warns := range map[time.Duration]bool{time.Second: true, time.Minute: false} {
		if text := describePause(moving.Step{Group: &move.Group{}, MaxPause: limit}); strings.Contains(text, "raise --max-pause") != warns {
			t.Errorf("%s: got %q", limit, text)
		}
	}
}

func TestPlanDoesNotPromiseANodeThatMayLackAShare(t *testing.T) {
	for want, shares := range map[string][]string{
		"the data fits its disks":                                 nil,
		"the data fits its disks and it has the share /mnt/share": {"/mnt/share"},
	} {
		if got := describeUnchecked(moving.Step{Shares: shares}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
