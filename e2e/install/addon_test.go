//go:build e2e

package install_test

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// addAddon clones the addon repository as microk8s does, under a snap whose wrappers reach the test cluster.
// It returns the hooks' directory. The variable HELM says which Helm the snap has.
func (s installer) addAddon() string {
	s.T.Helper()
	snap := s.T.TempDir()
	for wrapper, program := range map[string]string{
		"kubectl": "kubectl", "helm3": "$HELM", "ctr": "$ANYNODE_ENGINE exec " + harness.ControlPlane + " ctr -n k8s.io",
	} {
		s.Must(os.WriteFile(snap+"/microk8s-"+wrapper+".wrapper", []byte("#!/bin/sh\nexec "+program+` "$@"`+"\n"), 0o700))
	}
	// A confined snap keeps its volumes in SNAP_COMMON, and so in the scenario's own directory.
	s.Must(os.Mkdir(snap+"/meta", 0o700))
	s.Must(os.WriteFile(snap+"/meta/snap.yaml", []byte("confinement: strict\n"), 0o600))
	s.T.Setenv("SNAP", snap)
	s.T.Setenv("SNAP_COMMON", s.Root)
	s.Run("git", "clone", s.dist+"/microk8s-addons", snap+"/anynode")
	return snap + "/anynode/addons/anynode"
}

// requireStatus decides as microk8s does, which skips a hook when the state already matches.
func (s installer) requireStatus(enabled bool) {
	s.T.Helper()
	check := s.Run("sed", "-n", "s/^ *check_status: //p", s.dist+"/microk8s-addons/addons.yaml")
	if strings.Contains(s.Run("kubectl", "get", "all,clusterroles", "--all-namespaces"), check) != enabled {
		s.T.Fatalf("by %q, microk8s would not see the addon as enabled=%v", check, enabled)
	}
}

func TestAddonServesATaintedNodeAndDisableKeepsTheData(t *testing.T) {
	s := newInstaller(t)
	hooks := s.addAddon()
	// The hook must lift this itself.
	s.enforce("restricted")
	s.Sh(harness.ControlPlane, `ctr -n k8s.io images label "$1" io.cri-containerd.pinned=`, s.defaultImage())
	// microk8s has Helm 3.9 up to 1.30.
	t.Setenv("HELM", "helm3")
	s.Run(hooks+"/enable", "--set", "classes[0].parameters.owner=1000")
	s.Run("kubectl", "annotate", "storageclass", "anynode", "parameters.anynode.io/group=2000")
	if image := s.Sh(harness.ControlPlane, `ctr -n k8s.io images list "name==$1"`, s.defaultImage()); !strings.Contains(image, "pinned=pinned") {
		t.Errorf("the hook did not pin the image: %s", image)
	}
	s.requireStatus(true)
	noClass := func(claim *corev1.PersistentVolumeClaim) { claim.Spec.StorageClassName = nil }
	volume := s.writeVolume("data", harness.NoSchedule, s.Root+"/anynode", noClass)

	// The stock addon wipes its volumes on this argument.
	s.Run(hooks+"/disable", "destroy-storage")
	s.requireStatus(false)
	s.awaitRemoval()
	s.requireData(volume)
	s.Run(hooks + "/disable")

	t.Setenv("HELM", "helm")
	s.taintEveryNode("example.com/reserved=yes:NoExecute")
	s.Run(hooks+"/enable", "--toleration", "example.com/reserved=yes:NoExecute", "--base-path", s.Base, "--image", s.defaultImage())
	s.Delete(volume)
	moved := s.Provision("moved", "anynode", harness.NoExecute)
	if !strings.HasPrefix(moved.Path, s.Base+"/") {
		t.Errorf("with --base-path, a volume is at %s", moved.Path)
	}
	if owner := s.Sh(moved.Node, `stat -c %u:%g "$1"`, moved.Path); strings.TrimSpace(owner) != "1000:2000" {
		t.Errorf("the value and the annotation from before the disable ask for the owner 1000:2000, and it is %s", owner)
	}
	s.Run(hooks + "/disable")
	s.requireStatus(false)
}
