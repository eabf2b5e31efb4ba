//go:build e2e && release

package compat_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestUpgradeOpensWhatTheReleaseStored(t *testing.T) {
	harness.RunSnapshotController(t)
	t.Run("stored", func(t *testing.T) {
		s := harness.Alone(t)
		repository, tag, _ := strings.Cut(s.Image(), ":")
		installRelease(s)
		useSnapshot, useKeptVolume, finishMove := takeSnapshot(s.Scenario), keepVolume(s.Scenario), beginMove(s.Scenario)

		s.Reconfigure("--set", "image.repository="+repository, "--set", "image.tag="+tag)
		expectImage(s.Scenario, repository+":"+tag)
		finishMove()
		useSnapshot()
		useKeptVolume()
	})
}

func provisionWithFile(s *harness.Scenario, claim, class string) harness.Volume {
	s.T.Helper()
	volume := s.Provision(claim, class, harness.NoExecute)
	s.WriteFile(volume.Node, volume.Path+"/file", claim)
	return volume
}

func expectFile(s *harness.Scenario, claim, want string) {
	s.T.Helper()
	volume := s.AwaitBound(claim)
	if got := s.ReadFile(volume.Node, volume.Path+"/file"); got != want {
		s.T.Errorf("claim %s holds %q, want %q", claim, got, want)
	}
}

func takeSnapshot(s *harness.Scenario) (use func()) {
	class := s.Class()
	volume := provisionWithFile(s, "saved", class)
	s.Apply(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: nightly}, spec: {source: {persistentVolumeClaimName: saved}}}`)
	s.Run("kubectl", "--namespace", s.Namespace, "wait", "volumesnapshot/nightly", "--for=jsonpath={.status.readyToUse}=true", "--timeout=2m")
	s.WriteFile(volume.Node, volume.Path+"/file", "damaged")
	return func() {
		s.Provision("restored", class, volume.Node, func(claim *corev1.PersistentVolumeClaim) {
			claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new("snapshot.storage.k8s.io"), Kind: "VolumeSnapshot", Name: "nightly"}
		})
		expectFile(s, "restored", "saved")
		s.ExpectPlugin(0, []string{"rollback", "saved", "--to", "nightly", "--yes"})
		expectFile(s, "saved", "saved")
		s.ExpectPlugin(0, []string{"purge", "saved", "--yes"})
		s.Run("kubectl", "--namespace", s.Namespace, "delete", "volumesnapshot", "nightly", "--timeout=2m")
	}
}

func keepVolume(s *harness.Scenario) (use func()) {
	volume := provisionWithFile(s, "kept", s.Class(harness.Parameter("keepDeleted", "7d")))
	deleteAndKeep := func() {
		s.DeleteClaim("kept")
		s.Run("kubectl", "wait", "pv", volume.PV.Name, "--for=jsonpath={.spec.persistentVolumeReclaimPolicy}=Retain", "--timeout=2m")
	}
	deleteAndKeep()
	return func() {
		s.ExpectPlugin(0, []string{"undelete", "kept"})
		expectFile(s, "kept", "kept")
		s.Run("kubectl", "wait", "pv", volume.PV.Name, "--for=jsonpath={.spec.persistentVolumeReclaimPolicy}=Delete", "--timeout=2m")
		deleteAndKeep()
		s.ExpectPlugin(0, []string{"purge", "kept", "--yes"})
		s.AwaitDeleted(volume)
	}
}

// beginMove leaves a move with its PV parked and its source fenced, which a mount of the volume keeps from going on.
func beginMove(s *harness.Scenario) (finish func()) {
	volume, mount := provisionWithFile(s, "moving", s.Class()), s.Root+"/mount"
	s.Sh(volume.Node, `mkdir "$2" && mount --bind "$1" "$2"`, volume.Path, mount)
	unmount := s.Defer(func() { s.Sh(volume.Node, `umount -l "$1"`, mount) })
	s.Run("kubectl", "annotate", "pv", volume.PV.Name, "anynode.io/move-to="+harness.Untainted)
	s.AwaitClaimEvent("moving", "out of use")
	return func() {
		s.WriteFile(volume.Node, mount+"/file", "written after the upgrade")
		unmount()
		s.AwaitClaimEvent("moving", "Moved to", harness.Untainted)
		expectFile(s, "moving", "written after the upgrade")
		s.AwaitClaimEvent("moving", "Removed the old copy")
	}
}
