//go:build e2e

package moves_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

var idleClaims = flag.Int("idle-claims", 24, "how many claims without a pod leave one node")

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

func TestMeasureIdleClaimsLeavingANode(t *testing.T) {
	s := benchmark(t)
	class := s.Class()
	claims := make([]string, *idleClaims)
	for i := range claims {
		claims[i] = fmt.Sprint("idle", i)
		s.Claim(claims[i], class, harness.On(source))
	}
	dirsOn := func(node string) []string {
		var dirs []string
		for _, claim := range claims {
			volume := s.AwaitBound(claim)
			if volume.Node != node {
				t.Fatalf("claim %s is on %s, and should be on %s", claim, volume.Node, node)
			}
			dirs = append(dirs, volume.Path)
		}
		return dirs
	}
	// Each file has its claim's name, which shows a volume that has got another's data.
	s.Sh(source, `i=0; for dir; do echo "idle$((i++))" >"$dir/name"; done`, dirsOn(source)...)

	s.Defer(func() { s.ExpectPlugin(0, args("evacuate", source, "--cancel", "--wait=false")) })
	began := time.Now()
	s.ExpectPlugin(0, args("evacuate", source, "--to", target, "--yes", "--wait=false"))
	planned := time.Since(began)
	s.AwaitWithin(time.Minute+time.Duration(len(claims))*10*time.Second, "all moves to end", func() error {
		// Listing hundreds of journals more often would slow what is being timed.
		time.Sleep(5 * time.Second)
		journals, err := s.Client.CoreV1().ConfigMaps(harness.InstallNamespace).List(s.Ctx, metav1.ListOptions{LabelSelector: "anynode.io/journal=move"})
		if err == nil && len(journals.Items) > 0 {
			err = fmt.Errorf("%d are under way", len(journals.Items))
		}
		return err
	})
	took := time.Since(began)

	s.ExpectPlugin(0, args("evacuate", source, "--to", target, "--yes"), "safe to drain it")
	if names := strings.Fields(s.Sh(target, `for dir; do cat "$dir/name"; done`, dirsOn(target)...)); !slices.Equal(names, claims) {
		t.Errorf("the volumes hold %q", names)
	}
	if left := s.Tree(source, s.Base); len(left) > 0 {
		t.Errorf("%s was called empty, and has %q", source, left)
	}
	t.Logf("%d claims in %.0f s, of which the plan took %.1f s, with %d helpers", len(claims), took.Seconds(), planned.Seconds(), len(s.Helpers()))
}
