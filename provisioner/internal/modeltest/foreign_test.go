//go:build linux

package modeltest

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	oldProvisioner = "rancher.io/local-path"
	oldNamespace   = "local-path-storage"
	oldClass       = "old"
)

// takeOver restarts the controller in the place of a provisioner that has been scaled down.
func (w *world) takeOver() {
	w.takeOverWith(`{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["` + basePaths[0] + `"]}]}`)
}

func (w *world) takeOverWith(config string) {
	_, err := w.admin.CoreV1().ConfigMaps(oldNamespace).Create(w.t.Context(), &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "local-path-config"},
		Data:       map[string]string{"config.json": config},
	}, metav1.CreateOptions{})
	w.must(err)
	_, err = w.admin.AppsV1().Deployments(oldNamespace).Create(w.t.Context(), oldController(0), metav1.CreateOptions{})
	w.must(err)
	w.addClass(oldClass, map[string]string{}, func(class *storagev1.StorageClass) { class.Provisioner, class.Parameters = oldProvisioner, nil })
	w.extraFlags = append(w.extraFlags, "--takeover-provisioner="+oldProvisioner)
	w.stop()
	w.startController()
	w.tick()
}

func oldController(replicas int32) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "local-path-provisioner"}}
	deployment.Spec.Replicas, deployment.Spec.Template.Spec.Containers = &replicas, []v1.Container{{}}
	return deployment
}

// inherit makes a claim and its volume as the old provisioner did.
func (w *world) inherit(name, nodeName string) *v1.PersistentVolume {
	affinity, err := volume.Affinity(w.node(nodeName), []string{v1.LabelHostname})
	w.must(err)
	return w.inheritIn(name, w.nodes[nodeName].bays[basePaths[0]], affinity)
}

func (w *world) inheritIn(name string, b *bay, affinity *v1.VolumeNodeAffinity) *v1.PersistentVolume {
	w.addClaim(name, oldClass, func(claim *v1.PersistentVolumeClaim) { claim.Spec.VolumeName = "to come" })
	claim := w.claim(name)
	pvName := "pvc-" + string(claim.UID)
	dir := fmt.Sprint(pvName, "_", claimNamespace, "_", name)
	onDisk := filepath.Join(b.visibleDir(), dir)
	w.must(os.MkdirAll(onDisk, 0o755))
	w.api.mu.Lock()
	w.made[placed{volume: pvName}] = onDisk
	w.api.mu.Unlock()

	pv, err := w.volumesAPI().Create(w.t.Context(), &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: pvName, Annotations: map[string]string{storagehelpers.AnnDynamicallyProvisioned: oldProvisioner}},
		Spec: v1.PersistentVolumeSpec{
			StorageClassName: oldClass, Capacity: claim.Spec.Resources.Requests, NodeAffinity: affinity,
			ClaimRef:                      &v1.ObjectReference{Namespace: claimNamespace, Name: name, UID: claim.UID},
			PersistentVolumeReclaimPolicy: v1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        v1.PersistentVolumeSource{HostPath: &v1.HostPathVolumeSource{Path: path.Join(b.base, dir)}},
		},
	}, metav1.CreateOptions{})
	w.must(err)
	w.step(w.bind)
	return pv
}

// signAsOldController adds what the API server records of the program that writes a PV.
func (w *world) signAsOldController(pv *v1.PersistentVolume) {
	w.editVolume(pv.Name, func(pv *v1.PersistentVolume) {
		pv.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: oldController(0).Name, Time: &pv.CreationTimestamp}}
	})
}

func (w *world) scaleOldController(replicas int32) {
	deployments := w.admin.AppsV1().Deployments(oldNamespace)
	old, err := deployments.Get(w.t.Context(), oldController(0).Name, metav1.GetOptions{})
	w.must(err)
	old.Spec.Replicas = &replicas
	_, err = deployments.Update(w.t.Context(), old, metav1.UpdateOptions{})
	w.must(err)
}

func TestQueuedDeleteIsLeftToAnOldControllerThatHasComeBack(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.takeOver()
		ahead, pv := w.inherit("ahead", "n1"), w.inherit("data", "n1")
		w.nodes["n1"].kubeletDown = true
		w.deleteClaim("ahead")
		w.pass(2 * time.Second)
		w.deleteClaim("data")
		w.pass(2 * time.Second)

		w.scaleOldController(1)
		w.nodes["n1"].kubeletDown = false
		w.pass(time.Minute)
		w.expectData(ahead, false)
		w.expectData(pv, true)
	})
}

func TestDeleteOfAnInheritedVolumeWaitsForADiskOfWhichThereIsASign(t *testing.T) {
	for sign, stage := range map[string]func(*world){
		"this node had a disk there before": func(w *world) {
			earlier := w.inherit("earlier", "n1")
			w.deleteClaim("earlier")
			w.awaitGone(earlier, time.Minute)
		},
		"/etc/fstab has a filesystem for /mnt/a": func(w *world) {
			w.must(os.WriteFile(w.hostPath("n1", "/etc/fstab"), []byte("LABEL=a /mnt/a xfs nofail\n"), 0o644))
		},
	} {
		t.Run(sign, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.takeOver()
				pv := w.inherit("data", "n1")
				stage(w)
				w.setDisk("n1", basePaths[0], unmounted)
				w.must(os.MkdirAll(filepath.Join(w.nodes["n1"].bays[basePaths[0]].systemDir(), "of-another-pod"), 0o755))
				w.deleteClaim("data")
				w.awaitEvent(pv.Name, sign, 10*time.Second)
				w.setDisk("n1", basePaths[0], healthy)
				w.awaitGone(pv, time.Minute)
				w.expectData(pv, false)
			})
		})
	}
}
