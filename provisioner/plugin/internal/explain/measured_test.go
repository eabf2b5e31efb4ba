package explain

import (
	"strings"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

func TestReportSaysThatNoDiskWasLookedAt(t *testing.T) {
	s := newStage()
	s.node("a")
	if said := All(s.View, kubectl.Flags{}).NotLookedAt; said != "" {
		t.Errorf("with no volume: %s", said)
	}
	s.bound("data", "a")
	for interval, want := range map[time.Duration]string{0: "monitoring is off", 5 * time.Minute: "every 5m"} {
		s.Install.MonitoringInterval = interval
		if said := All(s.View, kubectl.Flags{}).NotLookedAt; !strings.Contains(said, want) || !strings.Contains(said, "anynode disks") {
			t.Errorf("want %q in: %s", want, said)
		}
	}
}
