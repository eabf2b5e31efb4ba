//go:build e2e

package takeover_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestTakeoverFromRancherAndBack(t *testing.T) {
	const controller = "local-path-provisioner"
	o, node := newOldInstall(t, "rancher.io/local-path"), harness.NoExecute
	o.kubectl("create", "configmap", "local-path-config",
		`--from-literal=config.json={"nodePathMap":[{"node":"DEFAULT_PATH_FOR_NON_LISTED_NODES","paths":["`+o.Base+`"]}]}`,
		"--from-literal=setup=set -euo pipefail\nmkdir -p \"$VOL_DIR\"\nchmod 0770 \"$VOL_DIR\"\nchown 26:27 \"$VOL_DIR\"",
		`--from-literal=teardown=rm -rf -- "$VOL_DIR"`)
	o.deploy(controller, 1)
	class := o.class(map[string]string{"fsType": "ext4"}, nil)
	selected := map[string]string{"local.path.provisioner/selected-node": node}
	byName := &corev1.NodeSelectorTerm{MatchFields: requires(metav1.ObjectNameField, node)}
	current := o.volume("current", class, node, oldShape{path: o.Base + "/PV_ns_current", local: true, term: onHostname(node), annotations: selected})
	fields := o.volume("fields", class, node, oldShape{path: o.Base + "/PV_ns_fields", term: byName, annotations: selected})
	early := o.volume("early", class, node, oldShape{path: o.Base + "/PV", term: onHostname(node)})
	shared := o.volume("shared", class, node, oldShape{path: o.Base + "/PV_ns_shared"})
	outside := o.volume("outside", class, node, oldShape{path: o.Root + "/elsewhere/PV_ns_outside", term: onHostname(node)})

	t.Log("Before anything is switched, check gives the verdict and tries the old base path.")
	o.ExpectPlugin(0, []string{"check", node, "--takeover-provisioner", o.provisioner}, "anynode can serve it", `the parameter "fsType"`, "/volumes")
	o.takeOver()
	o.awaitVerdict(class, "TakeoverWaiting")
	o.ExpectPlugin(0, []string{"check", node}, "TakeoverWaiting", `the parameter "fsType"`)

	t.Log("While the old controller runs, anynode says what to type and does nothing else.")
	o.AwaitSeenBound(current, fields, early, shared, outside)
	o.DeleteClaim(early.Claim)
	o.Claim("new", class, harness.On(node))
	_, command, _ := strings.Cut(o.AwaitClaimEvent("new", "while its controller runs"), "run: kubectl ")
	o.Must(o.hasFinalizer(current, false)())
	if helpers := o.Helpers("create", "delete"); len(helpers) > 0 || !o.Exists(node, early.Path) {
		t.Fatalf("anynode is at work beside the old controller: %v", helpers)
	}

	t.Log("Once that is typed, what was waiting is served.")
	o.Run("kubectl", strings.Fields(command)...)
	made := o.AwaitBound("new")
	if want := fmt.Sprintf("%s/%s_%s_new", o.Base, made.PV.Name, o.Namespace); made.Path != want || made.PV.Spec.HostPath == nil {
		t.Errorf("the new volume is %v, want the hostPath %s", made.PV.Spec.PersistentVolumeSource, want)
	}
	if got := o.Sh(node, `stat -c '%u:%g %a' "$1"`, made.Path); got != "26:27 770" {
		t.Errorf("the new volume has the owner and mode %s", got)
	}
	o.AwaitDeleted(early)
	if data := o.RunPod("reader", "cat /data/file", harness.Mount(current.Claim, "/data"), o.ScheduleTo(node)); data != current.Claim {
		t.Errorf("the old volume holds %q", data)
	}
	o.expectKept(shared, "may be on a shared filesystem")
	o.expectKept(outside, "below none of the old provisioner's base paths")
	o.Await("anynode's finalizer", o.hasFinalizer(current, true))

	t.Log("When the old controller comes back, nothing stays that would keep it from deleting a PV.")
	o.kubectl("scale", "deployment", controller, "--replicas=1")
	o.Await("the old PV to lose the finalizer", o.hasFinalizer(current, false))
	o.Await("the new PV to lose the finalizer", o.hasFinalizer(made, false))
	if by := o.GetPV(made.PV.Name).Annotations["pv.kubernetes.io/provisioned-by"]; by != o.provisioner {
		t.Errorf("the new PV is provisioned by %s, so the old controller would pass it over", by)
	}

	t.Log("Its settings outlast its uninstall and a restart of anynode, and its PVs outlast their class.")
	restart := o.StopController()
	o.kubectl("delete", "deployment/"+controller, "configmap/local-path-config")
	restart()
	later := o.Provision("later", class, harness.NoSchedule)
	if !strings.HasPrefix(later.Path, o.Base+"/") {
		t.Errorf("the volume is at %s, want it in %s", later.Path, o.Base)
	}
	o.kubectl("delete", "storageclass", class)
	o.deleteAll(current, fields, made, later)
}

func TestTakeoverFromMicroK8s(t *testing.T) {
	o, node := newOldInstall(t, "microk8s.io/hostpath"), harness.NoSchedule
	o.deploy("hostpath-provisioner", 0, corev1.EnvVar{Name: "PV_DIR", Value: o.Base})
	disk := o.LoopDisk(node, "disk", "ext4", "16M")
	class, onDisk := o.class(nil, nil), o.class(map[string]string{"pvDir": disk.Path}, nil)
	identity := func(node string) map[string]string { return map[string]string{"hostPathProvisionerIdentity": node} }
	current := o.volume("current", class, node, oldShape{path: o.Base + "/ns-current-PV", term: onHostname(node), annotations: identity(harness.Untainted)})
	early := o.volume("early", class, node, oldShape{path: o.Base + "/ns-early-PV", annotations: identity(node)})
	timedOut := o.volume("timed-out", class, node, oldShape{path: o.Base + "/ns-timed-out-PV", term: onHostname(""), annotations: identity(node)})
	unmounted := o.volume("unmounted", onDisk, node, oldShape{path: disk.Path + "/ns-unmounted-PV", term: onHostname(node), annotations: identity(node)})
	o.takeOver()
	o.AwaitSeenBound(current, early, timedOut, unmounted)

	made := o.Provision("new", class, node)
	if want := fmt.Sprintf("%s/%s-new-%s", o.Base, o.Namespace, made.PV.Name); made.Path != want {
		t.Errorf("the new volume is at %s, want %s", made.Path, want)
	}
	if made.PV.Spec.HostPath == nil || made.PV.Annotations["hostPathProvisionerIdentity"] != node {
		t.Errorf("the old controller could not delete the new PV: %v", made.PV)
	}
	o.expectKept(timedOut, "no pod can have used it")

	saved := o.Lose(current)
	o.RestorePV(saved)
	o.AwaitPVEvent(current.PV.Name, "may be restored from a backup")
	o.RestoreClaim(saved)
	o.AwaitBound(current.Claim)
	o.AwaitSeenBound(current)
	if data := o.ReadFile(node, current.Path+"/file"); data != current.Claim {
		t.Errorf("the restored volume holds %q", data)
	}

	o.Sh(node, `umount "$1"`, disk.Path)
	o.DeleteClaim(unmounted.Claim)
	o.AwaitPVEvent(unmounted.PV.Name, "mount the disk again")
	o.Sh(node, `mount -o loop "$1" "$2"`, disk.Image, disk.Path)
	o.deleteAll(current, early, made)
	o.AwaitDeleted(unmounted)
}

func TestTakeoverFromOpenEBS(t *testing.T) {
	const config = "cas.openebs.io/config"
	o, node := newOldInstall(t, "openebs.io/local"), harness.NoExecute
	class := o.class(nil, map[string]string{config: "[{name: BasePath, value: " + o.Base + "}, {name: FilePermissions, data: {mode: 0750}}]"})
	hostPath := map[string]string{"openebs.io/cas-type": "local-hostpath"}
	twoLabels := &corev1.NodeSelectorTerm{MatchExpressions: append(requires(corev1.LabelOSStable, "linux"), requires(corev1.LabelHostname, node)...)}
	current := o.volume("current", class, node, oldShape{path: o.Base + "/PV", local: true, term: twoLabels, labels: hostPath})
	restored := o.volume("restored", class, node, oldShape{path: o.Base + "/PV", local: true, term: onHostname(node), labels: hostPath})
	// Released before anynode looks, and not written by the old controller: as if from a backup.
	o.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", "pvc/"+restored.Claim)
	o.DeleteClaim(restored.Claim)
	o.kubectl("wait", "--for=jsonpath={.status.phase}=Released", "pv/"+restored.PV.Name)
	o.deployDaemonSet("openebs-localpv-provisioner")
	o.takeOver()
	o.AwaitSeenBound(current)
	_, stop, _ := strings.Cut(o.awaitVerdict(class, "TakeoverWaiting"), "run: ")
	o.Run("sh", "-c", stop)
	o.awaitVerdict(class, "TakenOver")

	o.Claim("chooser", class, harness.On(node), func(claim *corev1.PersistentVolumeClaim) {
		claim.Annotations[config] = "[{name: BasePath, value: " + o.Root + "/chosen}]"
	})
	made := o.Provision("new", class, node)
	if mode := o.Sh(node, `stat -c %a "$1"`, o.Base+"/"+made.PV.Name); mode != "750" {
		t.Errorf("the new volume has the mode %s", mode)
	}
	o.AwaitClaimEvent("chooser", `a claim cannot set "BasePath"`)

	_, command, _ := strings.Cut(o.AwaitPVEvent(restored.PV.Name, "may be restored from a backup"), "run: kubectl ")
	if !o.Exists(node, restored.Path+"/file") {
		t.Fatal("the restored volume's data is gone")
	}
	o.Run("kubectl", strings.Fields(command)...)
	o.deleteAll(current, made)
	o.AwaitDeleted(restored)
}
