//go:build e2e

package monitoring_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func ofClaim(s harness.Exclusive, claim string) []string {
	return []string{"namespace", s.Namespace, "persistentvolumeclaim", claim}
}

func ofPath(node, path string) []string { return []string{"node", node, "path", path} }

func write(s harness.Exclusive, volume harness.Volume, size string) {
	s.T.Helper()
	s.Sh(volume.Node, `head -c "$2" /dev/urandom >"$1/file" && sync -f "$1"`, volume.Path, size)
}

func TestPrometheusSeesADiskFillAndAnotherUnmounted(t *testing.T) {
	harness.Slow(t)
	s, node := harness.Alone(t), harness.NoExecute
	small, btrfs := s.Tmpfs(node, "small", "size=32m"), s.LoopDisk(node, "btrfs", "btrfs", "256M")
	s.Sh(node, `btrfs quota enable "$1" && btrfs quota rescan -W "$1"`, btrfs.Path)
	withQuota := s.Class(harness.Parameter("paths", btrfs.Path), harness.Parameter("quota", "enforce"))
	s.Claim("plain", s.Class(harness.Parameter("paths", small.Path)), harness.On(node), harness.Size("8Mi"))
	s.Claim("limited", withQuota, harness.On(node), harness.Size("16Mi"))
	s.Claim("deleted", withQuota, harness.On(node))
	orphan := s.Provision("orphan", s.Class(harness.Retain), node)
	plain, limited := s.AwaitBound("plain"), s.AwaitBound("limited")
	s.AwaitBound("deleted")
	write(s, plain, "1M")
	write(s, limited, "15M")
	write(s, orphan, "1K")
	s.DeleteClaim("orphan")
	s.Run("kubectl", "delete", "pv", orphan.PV.Name)

	p := startPrometheus(s.Scenario)
	p.awaitFired(alert("MonitoringOff"))
	// This controller is new, so it has no figure from the helpers that made the volumes.
	s.Reconfigure("--set", "monitoring.interval=10s")
	p.awaitData(series("anynode_volume_used_bytes", ofClaim(s, "plain")...) + " == 2^20")
	p.awaitData(series("anynode_volume_used_inodes", ofClaim(s, "plain")...) + " == 2")
	// A walk would give inodes, and would miss the subvolume's metadata.
	p.awaitData(series("anynode_volume_used_bytes", ofClaim(s, "limited")...) + " > 15 * 2^20 < 16 * 2^20 unless anynode_volume_used_inodes")
	standing := []string{alert("VolumeAlmostFull", ofClaim(s, "limited")...), alert("Orphans", "node", node)}
	p.awaitFired(standing...)
	s.ExpectPlugin(0, []string{"purge", orphan.PV.Name, "--node", node, "--yes"})

	alerts := []string{
		alert("DiskFillingUp", ofPath(node, small.Path)...), alert("DiskAlmostFull", ofPath(node, small.Path)...),
		alert("VolumeOverSize", ofClaim(s, "plain")...),
		alert("DiskUnhealthy", ofPath(node, btrfs.Path)...), alert("VolumeUnavailable", ofClaim(s, "limited")...),
		alert("OperationsFailing", "operation", "delete", "cause", "Unmounted"),
	}
	p.awaitQuiet(alerts...)
	write(s, plain, "30M")
	s.Sh(node, `umount "$1"`, btrfs.Path)
	mountAgain := s.Defer(func() { s.Sh(node, `mount -o loop "$1" "$2"`, btrfs.Image, btrfs.Path) })
	s.DeleteClaim("deleted")
	p.awaitFired(alerts...)
	s.AwaitClaimEvent("plain", "holds 375% of its size of 8Mi")
	s.AwaitClaimEvent("limited", "cannot be opened", btrfs.Path)
	s.Sh(node, `head -c 8M /dev/zero >>"$1/file" || true`, plain.Path)
	s.AwaitFindings(
		harness.Expect("pvc/plain", "OverSize"), harness.Expect("pvc/plain", "NotWritable", "has none of its 32Mi free"),
		harness.Expect("pvc/limited", "VolumeUnavailable", "mount the disk again"),
	)
	t.Log(s.ExpectPlugin(1, []string{"explain"}).Stdout)

	write(s, plain, "1M")
	mountAgain()
	s.Sh(node, `rm "$1/file" && sync -f "$1"`, limited.Path)
	p.awaitData(series("anynode_disk_healthy", ofPath(node, btrfs.Path)...) + " == 1")
	p.awaitData(series("anynode_volume_used_bytes", ofClaim(s, "limited")...))
	p.awaitQuiet(slices.Concat(alerts, standing, []string{alert("MonitoringOff")})...)
	s.AwaitClaimEvent("plain", "within its size again")
	s.AwaitClaimEvent("limited", "can be used again")
	s.ExpectPlugin(0, []string{"explain", "pvc/limited"}, "OK ")

	for _, query := range dashboardQueries(s.Scenario) {
		p.awaitData(query)
	}
}

// Each node has a trouble of its own, so that all can be waited for at once.
func TestPrometheusSeesNodesAndTheControllerFallSilent(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	down, hanging, stalled, unvisited := harness.NoSchedule, harness.NoExecute, harness.Untainted, harness.ControlPlane
	frozen, class := s.LoopDisk(hanging, "frozen", "ext4", "64M"), s.Class()
	s.Claim("frozen", s.Class(harness.Parameter("paths", frozen.Path)), harness.On(hanging))
	claims := map[string]string{"down": down, "stalled": stalled, "unvisited": unvisited}
	for claim, node := range claims {
		s.Claim(claim, class, harness.On(node))
	}
	s.Pod("db", "sleep 1h", harness.Mount("down", "/data"), s.ScheduleTo(down), func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(1)) })
	s.AwaitPod("db", corev1.PodRunning)
	s.Reconfigure("--set", "monitoring.interval=10s")
	p := startPrometheus(s.Scenario)
	allMeasured := "count(" + series("anynode_volume_used_bytes", "namespace", s.Namespace) + ") >= 4"
	p.awaitData(allMeasured)

	alerts := []string{
		alert("TasksStuck", "work", "create"), alert("DiskHung", ofPath(hanging, frozen.Path)...), alert("VolumesOnDownNode", "node", down),
		alert("DiskFiguresStale", ofPath(unvisited, s.Base)...), alert("VolumeFiguresStale", ofClaim(s, "unvisited")...),
	}
	p.awaitQuiet(alerts...)
	startKubelet := s.StopKubelet(down)
	untaint := s.Taint(unvisited, "e2e.anynode.io/forbidden=true:NoSchedule")
	thaw := s.Defer(func() { s.Sh(hanging, `fsfreeze --unfreeze "$1"`, frozen.Path) })
	s.Sh(hanging, `fsfreeze --freeze "$1"`, frozen.Path)
	unlock := s.HoldLock(stalled, s.Base)
	s.Claim("first", class, harness.On(stalled))
	s.AwaitClaimEvent("first", "Waiting for helper pod")
	s.Claim("queued", class, harness.On(stalled))
	p.awaitFired(alerts[0])
	unlock()
	p.awaitFired(alerts...)

	s.AwaitFindings(harness.Expect("pvc/frozen", "DiskHung", frozen.Path, hanging), harness.Expect("pod/db", "NodeDown", down))
	t.Log(s.ExpectPlugin(1, []string{"explain"}).Stdout)
	t.Log(s.ExpectPlugin(1, []string{"disks", hanging}, "Hung", frozen.Path+" does not answer").Stdout)
	t.Log(s.ExpectPlugin(1, []string{"volumes", "--usage"}, "Hung", "NodeDown").Stdout)

	thaw()
	untaint()
	startKubelet()
	p.awaitQuiet(alerts...)
	s.AwaitNodeEvent(hanging, frozen.Path+" answers again")
	s.AwaitClaimEvent("frozen", "can be used again")
	s.ExpectPlugin(0, []string{"explain", "pvc/frozen"}, "OK ")

	p.awaitQuiet(alert("Down"))
	restart := s.StopController()
	p.awaitFired(alert("Down"))
	restart()
	p.awaitQuiet(alert("Down"))
	p.awaitData(allMeasured)
}
