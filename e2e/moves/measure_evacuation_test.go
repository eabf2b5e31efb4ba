//go:build e2e

package moves_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestMeasureTwelveWorkloadsLeavingANode(t *testing.T) {
	s := benchmark(t)
	class := s.Class()
	timeEvacuation := func(prefix string, count int) time.Duration {
		workloads := make([]harness.Workload, count)
		for i := range workloads {
			workloads[i] = harness.Workload{
				Name: fmt.Sprint(prefix, i), Script: idle, Volumes: args("data"), Class: class, Edits: []harness.PodEdit{harness.Graceful, s.ScheduleTo(source, target)},
			}
			s.Claim(workloads[i].Claim("data"), class, harness.On(source))
			s.Deploy(workloads[i])
		}
		for _, w := range workloads {
			s.AwaitWorkload(w, source)
		}
		defer s.Defer(func() { s.ExpectPlugin(0, args("evacuate", source, "--cancel", "--wait=false")) })()
		began := time.Now()
		s.ExpectPlugin(0, args("evacuate", source, "--yes", "--wait=false"))
		for _, w := range workloads {
			s.AwaitWorkload(w, target)
		}
		return time.Since(began)
	}
	t.Logf("one %.1f s, twelve %.1f s", timeEvacuation("alone", 1).Seconds(), timeEvacuation("app", 12).Seconds())
}
