//go:build e2e

package moves_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
	"github.com/anynode-storage/anynode/e2e/internal/postgres"
)

func TestEvacuatePostgreSQLUnderLoad(t *testing.T) {
	s := harness.Alone(t)
	var drives []string
	for _, name := range []string{"disk1", "disk2"} {
		s.LoopDisk(source, name, "ext4", "1G")
		drives = append(drives, s.LoopDisk(target, name, "ext4", "1G").Path)
	}
	workload := harness.Workload{
		Name: "db", Volumes: []string{postgres.Data, postgres.WAL}, Size: "500Mi",
		Class: s.Class(harness.Parameter("paths", strings.Join(drives, ","))), Edits: []harness.PodEdit{s.ScheduleTo(source, target)},
	}
	claimOn(s.Scenario, workload, source)
	db := postgres.Start(s.Scenario, workload)
	db.Fill(2)
	load, before := db.StartLoad(100), s.Scrape()

	liftTaint := s.Defer(func() { s.ExpectPlugin(0, args("evacuate", source, "--cancel", "--wait=false")) })
	out := s.ExpectPlugin(0, args("evacuate", source, "--to", target, "--yes"), "Pod db-0 is evicted", "safe to drain it")
	t.Log(out.Stdout, out.Stderr)
	wasCordoned := s.GetNode(source).Spec.Unschedulable
	liftTaint()
	if isCordoned := s.GetNode(source).Spec.Unschedulable; !wasCordoned || isCordoned {
		t.Errorf("the node was cordoned: %v; and still is after --cancel: %v", wasCordoned, isCordoned)
	}
	s.AwaitTaint(source, corev1.TaintNodeUnschedulable, false)
	s.AwaitWorkload(workload, target)
	load.AwaitProgress()

	db.ExpectAll(load.Stop())
	db.ExpectIntact()
	data, wal := s.AwaitBound(db.Claim(postgres.Data)), s.AwaitBound(db.Claim(postgres.WAL))
	if path.Dir(data.Path) == path.Dir(wal.Path) {
		t.Errorf("the data in %s and the WAL in %s share a drive", data.Path, wal.Path)
	}
	for _, drive := range drives {
		if left := s.Tree(source, drive); len(left) > 0 {
			t.Errorf("%s on %s was called empty, and has %q", drive, source, left)
		}
	}
	s.AwaitClaimEvent(data.Claim, "after a pause of")
	for _, series := range []string{`anynode_moves_ended_total{result="moved"}`, "anynode_move_pause_seconds_count", "anynode_move_copied_bytes_total"} {
		if now := s.Scrape()[series]; now <= before[series] {
			t.Errorf("%s was %v, and is %v", series, before[series], now)
		}
	}
}

func TestEvacuateADriveAndNameWhatIsLeft(t *testing.T) {
	s := harness.Shared(t)
	old, fresh := s.Tmpfs(source, "old", "size=16m").Path, s.Tmpfs(source, "new", "size=16m").Path
	class := s.Class(harness.Parameter("paths", old), harness.Retain)
	s.LeavesData()
	bound, retained := s.Provision("bound", class, source), s.Provision("retained", class, source)
	s.WriteFile(source, bound.Path+"/file", "data")
	s.DeleteClaim(retained.Claim)
	s.Run("kubectl", "annotate", "storageclass", class, "parameters.anynode.io/paths="+fresh)

	s.ExpectPlugin(2, args("evacuate", source, "--from-path", old+"-typo", "--yes"), "neither a PV nor a class")
	s.Defer(func() { s.ExpectPlugin(0, args("evacuate", source, "--from-path", old, "--cancel")) })
	s.ExpectPlugin(1, args("evacuate", source, "--from-path", old, "--yes"), "bound is now in "+fresh, "not safe", retained.PV.Name, "has no claim")

	moved := s.AwaitBound("bound")
	if s.ReadFile(source, moved.Path+"/file") != "data" || moved.PV.Spec.PersistentVolumeReclaimPolicy != "Retain" {
		t.Errorf("the data or the reclaim policy has changed: %v", moved.PV)
	}
	if slices.ContainsFunc(s.GetNode(source).Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == "anynode.io/evacuate" }) {
		t.Error("the node was tainted")
	}

	s.Claim("new", s.Class(harness.Parameter("paths", old)), harness.On(source))
	s.AwaitClaimEvent("new", "are being evacuated")
}

func TestEvacuationGoesPastAClaimThatCannotMove(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	class := s.Class()
	w := startWriter(s.Scenario, "app", class)
	s.Provision("bare", class, source)
	s.Pod("bare", idle, harness.Mount("bare", "/data"), s.ScheduleTo(source))
	s.AwaitPod("bare", corev1.PodRunning)
	s.Cordon(source)

	cancel := s.Defer(func() { s.ExpectPlugin(0, args("evacuate", source, "--cancel", "--wait=false")) })
	s.ExpectPlugin(1, args("evacuate", source, "--yes"), "pod bare would not come back", w.claim()+" is now in", "Not every claim has moved")
	w.awaitOn(target, 2)
	cancel()
	if !s.GetNode(source).Spec.Unschedulable {
		t.Error("cancelling has lifted a cordon that the evacuation did not set")
	}
}

func TestEvacuationEndsIfNoDiskTakesAClaimAndTriesAgainWhenRepeated(t *testing.T) {
	s := harness.Shared(t)
	drive := s.Tmpfs(source, "volumes", "size=16m").Path
	tooSmall := s.Tmpfs(target, "volumes", "size=2m")
	s.WriteFile(source, s.Provision("small", s.Class(anyMedium), source).Path+"/file", "data")
	large := s.Provision("large", s.Class(anyMedium), source)
	s.Sh(source, `head -c 4M /dev/urandom >"$1/file"`, large.Path)
	evacuate := args("evacuate", source, "--from-path", drive, "--to", target, "--yes")

	s.Defer(func() { s.ExpectPlugin(0, args("evacuate", source, "--from-path", drive, "--cancel")) })
	s.ExpectPlugin(1, evacuate, "small is now in", "large was not moved", "its disks cannot take", "goes on trying", "Not every claim has moved")
	s.Sh(target, `mount -o remount,size=16m "$1"`, tooSmall.Path)
	s.ExpectPlugin(0, evacuate, "large is now in", "it is safe to remove")
	if left := s.AwaitBound("large").PV.Annotations["anynode.io/move-again"]; left != "" {
		t.Errorf("the PV still names the move %s", left)
	}
}

func TestMovesAndEvacuationsWhoseTargetsCross(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	class := s.Class()
	writerOn := func(name, node string) writer {
		return startWriterOn(s.Scenario, node, harness.Workload{Name: name, Class: class, Edits: []harness.PodEdit{s.ScheduleTo(source, target, harness.Untainted)}})
	}
	a, b := writerOn("a", source), writerOn("b", target)

	s.ExpectPlugin(0, args("move", a.claim(), "--to", target, "--yes", "--wait=false"))
	s.ExpectPlugin(0, args("move", b.claim(), "--to", source, "--yes", "--wait=false"))
	a.awaitOn(target, 2)
	b.awaitOn(source, 2)

	// The first evacuation may choose the node that the second is about to empty.
	for _, from := range []string{source, target} {
		s.Defer(func() { s.ExpectPlugin(0, args("evacuate", from, "--cancel", "--wait=false")) })
		s.ExpectPlugin(0, args("evacuate", from, "--yes", "--wait=false"))
	}
	a.awaitOn(harness.Untainted, 3)
	b.awaitOn(harness.Untainted, 3)
}
