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
