//go:build e2e && release

package compat_test

import (
	"errors"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestUpgradeUnderARunningPodAndRollBack(t *testing.T) {
	s, node := harness.Alone(t), harness.NoExecute
	newImage := s.Image()
	installRelease(s)
	disk := s.LoopDisk(node, "disk", "btrfs", "512M")
	s.Sh(node, `btrfs quota enable "$1" && btrfs quota rescan -W "$1"`, disk.Path)
	class := s.Class(harness.Parameter("paths", disk.Path), harness.Parameter("quota", "enforce"))
	size := harness.Size("8Mi")

	source := s.Provision("source", class, node, size)
	s.WriteFile(node, source.Path+"/file", "made by the release")
	oldClone := s.Provision("old-clone", class, node, size, cloneOf("source"))
	elsewhere := s.Provision("moved", s.Class(), harness.Untainted)
	s.WriteFile(elsewhere.Node, elsewhere.Path+"/file", "made by the release")
	s.Pod("server", "sleep 3600", harness.Mount("old-clone", "/data"), s.ScheduleTo(node))
	server := harness.ContainerID(s.AwaitPod("server", corev1.PodRunning))
	// The release also reported a class's disk on nodes where that class was never used.
	ofDefault := s.Provision("default", "anynode", node)
	oldMetrics := s.Scrape()

	repository, tag, _ := strings.Cut(newImage, ":")
	rollBack := s.Reconfigure("--set", "image.repository="+repository, "--set", "image.tag="+tag)
	expectImage(s.Scenario, newImage)
	if err := write(s.Scenario, "large"); err == nil || !strings.Contains(err.Error(), "quota exceeded") {
		t.Errorf("writing 12Mi into 8Mi gave %v, want the release's quota to hold", err)
	}
	grow(s.Scenario, "old-clone", "32Mi")
	s.Must(write(s.Scenario, "after-upgrade"))
	newClone := s.Provision("new-clone", class, node, size, cloneOf("source"))
	plain := s.Provision("plain", class, node, size)
	s.Delete(source)
	s.ExpectPlugin(0, []string{"move", "moved", "--to", node, "--yes"}, "is now in")
	moved := s.AwaitBound("moved")
	s.ExpectPlugin(0, []string{"volumes"}, "old-clone", "new-clone", "plain")
	expectSeries(s.Scenario, oldMetrics)

	rollBack()
	expectImage(s.Scenario, releasedImage)
	grow(s.Scenario, "new-clone", "16Mi")
	grow(s.Scenario, "old-clone", "64Mi")
	grow(s.Scenario, "moved", "2Mi")
	// The release finishes a move that the upgrade has begun.
	s.AwaitTree(elsewhere.Node, s.Base, nil)
	s.Must(write(s.Scenario, "after-rollback"))
	for _, volume := range []harness.Volume{oldClone, newClone, moved} {
		if got := s.ReadFile(node, volume.Path+"/file"); got != "made by the release" {
			t.Errorf("claim %s holds %q", volume.Claim, got)
		}
	}
	if now := harness.ContainerID(s.AwaitPod("server", corev1.PodRunning)); now != server {
		t.Errorf("the pod's container %s was replaced by %s", server, now)
	}
	s.DeletePod("server")
	for _, volume := range []harness.Volume{oldClone, newClone, plain, moved, ofDefault} {
		s.Delete(volume)
	}
	s.AwaitTree(node, disk.Path, nil)
}

const releasedImage = "localhost/anynode:released"

// installRelease puts the released chart and image in the place of the cluster's install, until the scenario ends.
func installRelease(s harness.Exclusive) {
	s.T.Helper()
	released, current := trees(s.T)
	// With the same Go flags as this checkout, only anynode itself is compiled again.
	programs := filepath.Join(s.T.TempDir(), "linux-"+runtime.GOARCH)
	run(s.T, released, "env", "GOOS=linux", "CGO_ENABLED=0", "go", "build", "-ldflags=-s -w", "-o", programs+"/", "./cmd/anynode-provisioner", "./cmd/anynode-helper")
	archive := filepath.Join(s.T.TempDir(), "image.tar")
	run(s.T, current, "go", "-C", "deploy/image", "run", ".", "write", archive, releasedImage, programs)
	s.Run(s.RepoPath("e2e/cluster/load"), releasedImage, archive)

	s.Uninstall()
	s.Defer(func() {
		s.Helm("uninstall", harness.Release, "--ignore-not-found", "--wait=legacy", "--cascade=foreground")
	})
	s.Helm("install", harness.Release, filepath.Join(released, chart),
		"--values", filepath.Join(released, "e2e/cluster/values.yaml"), "--set", "image.tag=released")
	s.AwaitController()
}

func expectImage(s *harness.Scenario, want string) {
	s.T.Helper()
	if got := s.Leader().Spec.Containers[0].Image; got != want {
		s.T.Fatalf("the leader runs %s, want %s", got, want)
	}
}

// expectSeries waits for each of anynode's series that the release had. The scenario has given both versions the same kinds of work.
func expectSeries(s *harness.Scenario, released harness.Metrics) {
	s.T.Helper()
	s.Await("the release's metrics", func() (missing error) {
		current := s.Scrape()
		for series := range released {
			// A node has a count of orphans only after a scan, which the same work need not cause.
			expected := strings.HasPrefix(series, "anynode_") && !strings.HasPrefix(series, "anynode_orphans{")
			if _, exists := current[series]; expected && !exists {
				missing = errors.Join(missing, errors.New("no series "+series))
			}
		}
		return missing
	})
}

func cloneOf(source string) harness.ClaimEdit {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source}
	}
}

func grow(s *harness.Scenario, claim, size string) {
	s.T.Helper()
	s.Run("kubectl", "--namespace", s.Namespace, "patch", "pvc", claim, "--patch", `{"spec":{"resources":{"requests":{"storage":"`+size+`"}}}}`)
	s.Run("kubectl", "--namespace", s.Namespace, "wait", "pvc", claim, "--for=jsonpath={.status.capacity.storage}="+size, "--timeout=2m")
}

// write has the running pod write 12Mi to its volume.
func write(s *harness.Scenario, file string) error {
	_, err := s.TryRun("kubectl", "--namespace", s.Namespace, "exec", "server", "--", "dd", "if=/dev/urandom", "of=/data/"+file, "bs=1M", "count=12", "conv=fsync")
	return err
}
