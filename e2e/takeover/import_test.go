//go:build e2e

package takeover_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestImportNeedsOneMatchingNodeAndGetsNoMountOptions(t *testing.T) {
	harness.Slow(t)
	o, node, twin := newOldInstall(t, "microk8s.io/hostpath"), harness.NoSchedule, harness.NoExecute
	o.deploy("hostpath-provisioner", 0, corev1.EnvVar{Name: "PV_DIR", Value: o.Base})
	class := o.Class(func(class *storagev1.StorageClass) {
		class.Provisioner, class.Parameters, class.MountOptions = o.provisioner, map[string]string{"pvDir": o.Base}, []string{"nfsvers=4"}
		class.Annotations = map[string]string{"anynode.io/takeover-namespace": o.Namespace}
	})
	// Before the controller is replaced, so that its cache has the label from the start.
	restoreLabel := o.Label(twin, corev1.LabelHostname, o.GetNode(node).Labels[corev1.LabelHostname])
	o.takeOver()
	original := o.Root + "/legacy"
	o.WriteFile(node, original+"/file", "orders")

	o.ExpectPlugin(0, []string{"import", node + ":" + original, "data", "--class", class, "--yes", "--wait=false"})
	o.AwaitClaimEvent("data", "The import waits", "matches both "+node+" and "+twin)
	if pvs, files := o.PVs(), o.Tree(node, o.Base); len(pvs) > 0 || len(files) > 0 {
		t.Fatalf("the import waits, and has made the PVs %v and the files %q", pvs, files)
	}

	restoreLabel()
	o.AwaitClaimEvent("data", "The original is as it was")
	volume := o.AwaitBound("data")
	if options := volume.PV.Spec.MountOptions; len(options) > 0 {
		t.Fatalf("the PV has the mount options %q, which the old provisioner ignored", options)
	}
	if read := o.RunPod("reader", "cat /data/file", harness.Mount("data", "/data"), o.ScheduleTo(node)); read != "orders" {
		t.Errorf("the claim holds %q", read)
	}
	o.Delete(volume)
}
