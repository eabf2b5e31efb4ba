//go:build e2e && operators

package operators_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

const (
	veleroIdle = "sleep 100000"
	// veleroFiles leaves out the directory in which Velero marks a volume as restored.
	veleroFiles = `cd "$1" && find . -name .velero -prune -o -printf '%p %y %U:%G %m %l\n' -type f -exec md5sum {} + | sort`
)

func TestVeleroBringsADeletedNamespaceBack(t *testing.T) {
	harness.RunSnapshotController(t)
	v := installVelero(harness.Alone(t).Scenario)
	v.LeavesData()
	db := v.startShop()
	saved, unsaved := []string{db.Claim("data"), "clone", "from-snapshot", "retained"}, []string{"idle", "idle-retained"}
	before, files := map[string]harness.Volume{}, map[string]string{}
	for _, claim := range slices.Concat(saved, unsaved) {
		before[claim] = v.AwaitBound(claim)
		files[claim] = v.filesOf(claim)
	}

	v.Run("velero", "backup", "create", "shop", "--include-namespaces", v.Namespace)
	v.awaitPhase("backups.velero.io/shop", "Completed")
	v.expectSaved("shop", saved)

	v.Run("kubectl", "delete", "namespace", v.Namespace)
	v.expectPassedOver(before[db.Claim("data")].PV.Name)
	v.Run("velero", "restore", "create", "shop", "--from-backup", "shop")
	v.awaitPhase("restores.velero.io/shop", "Completed")
	v.AwaitWorkload(db, harness.NoSchedule)
	v.AwaitPod("copies", corev1.PodRunning)
	for _, claim := range saved {
		v.expectFiles(claim, files[claim])
		if old := v.GetPV(before[claim].PV.Name); old.Status.Phase != corev1.VolumeReleased {
			t.Errorf("the former PV of claim %s is %s, want it left alone", claim, old.Status.Phase)
		}
	}
	if left := v.Tree(harness.ControlPlane, v.AwaitBound("host-path").Path); len(left) > 0 {
		t.Errorf("the hostPath volume came back with %q, though the manual says that Velero skips it", left)
	}

	t.Log("A claim that had no pod has no data in the backup, but its volume has outlived the namespace.")
	for _, claim := range unsaved {
		if phase := v.GetClaim(claim).Status.Phase; phase != corev1.ClaimPending {
			t.Errorf("claim %s is %s", claim, phase)
		}
		v.ExpectPlugin(0, []string{"undelete", claim, "--yes"})
		v.expectFiles(claim, files[claim])
	}
	v.expectNoBackupUnderNoExecute()
}

// startShop makes a claim of each kind that Velero treats in its own way, on two tainted nodes.
func (v velero) startShop() harness.Workload {
	v.T.Helper()
	keeping, retaining := v.Class(harness.Parameter("keepDeleted", "1d")), v.Class(harness.Retain)
	db := harness.Workload{Name: "db", Script: veleroIdle, Volumes: []string{"data"}, Class: keeping, Edits: []harness.PodEdit{v.ScheduleTo(harness.NoSchedule)}}
	v.Deploy(db)
	for claim, class := range map[string]string{"idle": keeping, "idle-retained": retaining} {
		v.WriteFile(harness.NoSchedule, v.Provision(claim, class, harness.NoSchedule).Path+"/file", claim)
	}
	v.AwaitWorkload(db)
	v.exec(db.Pod(), "cd /data; mkdir -m 700 closed; head -c 500000 /dev/urandom >closed/orders; ln -s closed/orders link; echo 1 >only-in-source")

	v.Apply(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: earlier}, spec: {source: {persistentVolumeClaimName: ` + db.Claim("data") + `}}}`)
	v.Run("kubectl", "--namespace", v.Namespace, "wait", "volumesnapshot/earlier", "--for=jsonpath={.status.readyToUse}=true", "--timeout=4m")
	v.Claim("from-snapshot", keeping, filledFromSnapshot("earlier"))
	v.Claim("clone", keeping, func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: db.Claim("data")}
	})
	v.Claim("retained", retaining)
	v.Claim("host-path", v.Class(harness.Parameter("volumeType", "hostPath")))
	v.Pod("copies", veleroIdle, v.ScheduleTo(harness.ControlPlane), harness.Mount("clone", "/v/clone"),
		harness.Mount("from-snapshot", "/v/from-snapshot"), harness.Mount("retained", "/v/retained"), harness.Mount("host-path", "/v/host-path"))
	v.AwaitPod("copies", corev1.PodRunning)
	v.exec("copies", `rm /v/clone/only-in-source /v/from-snapshot/only-in-source; for dir in /v/*; do echo "$dir" >"$dir/own"; done`)
	return db
}

func filledFromSnapshot(name string) harness.ClaimEdit {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new("snapshot.storage.k8s.io"), Kind: "VolumeSnapshot", Name: name}
	}
}

func (v velero) exec(pod, script string) {
	v.T.Helper()
	v.Run("kubectl", "--namespace", v.Namespace, "exec", pod, "--", "sh", "-ec", script)
}

func (v velero) filesOf(claim string) string {
	v.T.Helper()
	volume := v.AwaitBound(claim)
	return v.Sh(volume.Node, veleroFiles, volume.Path)
}

func (v velero) expectFiles(claim, want string) {
	v.T.Helper()
	if got := v.filesOf(claim); got != want {
		v.T.Errorf("claim %s came back with\n%s\nwant\n%s", claim, got, want)
	}
}

func (v velero) expectSaved(backup string, claims []string) {
	v.T.Helper()
	got := strings.Fields(v.kubectl("get", "podvolumebackups", "--selector=velero.io/backup-name="+backup,
		`-o=jsonpath={.items[*].metadata.annotations.velero\.io/pvc-name}`))
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(claims))) {
		v.T.Errorf("the backup has the data of %q, want %q", got, claims)
	}
}

// expectPassedOver has Velero save one kept PV, as a backup of the whole cluster would.
func (v velero) expectPassedOver(pv string) {
	v.T.Helper()
	v.AwaitPVEvent(pv, "its data is kept until")
	selector := "e2e.anynode.io/backup=" + v.Namespace
	v.Run("kubectl", "label", "pv", pv, selector)
	v.Run("velero", "backup", "create", "volumes", "--include-resources=persistentvolumes", "--selector", selector)
	v.awaitPhase("backups.velero.io/volumes", "Completed")
	// Velero's line names the backup and not the item, but only this PV was selected.
	sawIt := slices.ContainsFunc(v.logLines("Excluding item because it has label"), func(line string) bool { return strings.Contains(line, "velero/volumes") })
	if saved := v.kubectl("get", "backups.velero.io/volumes", "-o=jsonpath={.status.progress.itemsBackedUp}"); !sawIt || saved != "" {
		v.T.Errorf("Velero has not passed over the kept PV %s; its count of saved items is %q", pv, saved)
	}
}

// expectNoBackupUnderNoExecute holds the manual's warning to the pinned Velero, whose data mover pods do not get the node agent's tolerations.
func (v velero) expectNoBackupUnderNoExecute() {
	v.T.Helper()
	v.Claim("fenced", v.Class())
	v.Pod("fenced", veleroIdle, v.ScheduleTo(harness.NoExecute), harness.Mount("fenced", "/data"), func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"app": "fenced"}
	})
	v.AwaitPod("fenced", corev1.PodRunning)
	v.Run("velero", "backup", "create", "fenced", "--include-namespaces", v.Namespace, "--selector=app=fenced")
	var mover string
	v.Await("the taint to end Velero's data mover pod", func() error {
		events, err := v.Client.CoreV1().Events("velero").List(v.Ctx, metav1.ListOptions{})
		v.Must(err)
		for _, event := range events.Items {
			if strings.HasPrefix(event.InvolvedObject.Name, "fenced-") && strings.HasPrefix(event.Reason, "Taint") {
				mover = event.InvolvedObject.Name
				return nil
			}
		}
		return errors.New("no such event")
	})
	// If the pod was deleted before Velero saw it fail, Velero would wait half an hour for it.
	v.T.Log(v.kubectl("get", "podvolumebackup", mover, "-o=jsonpath={.status}"))
	v.kubectl("patch", "podvolumebackup", mover, "--type=merge", `--patch={"spec":{"cancel":true}}`)
	v.awaitPhase("backups.velero.io/fenced", "PartiallyFailed")
}
