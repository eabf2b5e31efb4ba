//go:build linux

package modeltest

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	plainClass     = "plain"
	poolClass      = "pool"
	retainClass    = "retain"
	immediateClass = "immediate"
)

func (w *world) addClasses() {
	both := strings.Join(basePaths, ",")
	w.addClass(plainClass, map[string]string{"paths": basePaths[0]}, nil)
	w.addClass(poolClass, map[string]string{
		"paths": both, "overcommit": "1", "requireMount": "true", "pathPattern": "{{.PVC.Namespace}}/{{.PVC.Name}}",
	}, nil)
	w.addClass(retainClass, map[string]string{"paths": both}, func(class *storagev1.StorageClass) {
		class.ReclaimPolicy = new(v1.PersistentVolumeReclaimRetain)
	})
	w.addClass(immediateClass, map[string]string{"paths": both}, func(class *storagev1.StorageClass) {
		class.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	})
}

func (w *world) addClass(name string, parameters map[string]string, edit func(*storagev1.StorageClass)) {
	parameters["owner"], parameters["group"] = strconv.Itoa(os.Getuid()), strconv.Itoa(os.Getgid())
	class := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: names.Provisioner, Parameters: parameters,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: new(true),
	}
	if edit != nil {
		edit(class)
	}
	_, err := w.admin.StorageV1().StorageClasses().Create(w.t.Context(), class, metav1.CreateOptions{})
	w.must(err)
}

func (w *world) claimsAPI() corev1.PersistentVolumeClaimInterface {
	return w.admin.CoreV1().PersistentVolumeClaims(claimNamespace)
}

func (w *world) volumesAPI() corev1.PersistentVolumeInterface {
	return w.admin.CoreV1().PersistentVolumes()
}

func (w *world) claims() []v1.PersistentVolumeClaim {
	list, err := w.claimsAPI().List(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	return slices.SortedFunc(slices.Values(list.Items), func(a, b v1.PersistentVolumeClaim) int { return cmp.Compare(a.Name, b.Name) })
}

func (w *world) volumes() []v1.PersistentVolume {
	list, err := w.volumesAPI().List(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	return slices.SortedFunc(slices.Values(list.Items), func(a, b v1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
}

// claim returns nil if there is none.
func (w *world) claim(name string) *v1.PersistentVolumeClaim {
	claim, err := w.claimsAPI().Get(w.t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return claim
}

// volume returns nil if there is none.
func (w *world) volume(name string) *v1.PersistentVolume {
	pv, err := w.volumesAPI().Get(w.t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return pv
}

// editClaim tries until the controller lets it, as Kubernetes' own controllers do.
func (w *world) editClaim(name string, edit func(*v1.PersistentVolumeClaim)) {
	for claim := w.claim(name); claim != nil; claim = w.claim(name) {
		edit(claim)
		if _, err := w.claimsAPI().Update(w.t.Context(), claim, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
			return
		}
	}
}

func (w *world) editVolume(name string, edit func(*v1.PersistentVolume)) {
	for pv := w.volume(name); pv != nil; pv = w.volume(name) {
		edit(pv)
		if _, err := w.volumesAPI().Update(w.t.Context(), pv, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
			return
		}
	}
}

type claimEdit func(*v1.PersistentVolumeClaim)

func on(node string) claimEdit {
	return func(claim *v1.PersistentVolumeClaim) { claim.Annotations[storagehelpers.AnnSelectedNode] = node }
}

func gibibytes(n int) claimEdit {
	return func(claim *v1.PersistentVolumeClaim) {
		claim.Spec.Resources.Requests = v1.ResourceList{v1.ResourceStorage: *resource.NewQuantity(int64(n)<<30, resource.BinarySI)}
	}
}

func (w *world) addClaim(name, class string, edits ...claimEdit) {
	claim := &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{storagehelpers.AnnStorageProvisioner: names.Provisioner}},
		Spec:       v1.PersistentVolumeClaimSpec{StorageClassName: &class},
	}
	for _, edit := range append([]claimEdit{gibibytes(1)}, edits...) {
		edit(claim)
	}
	created, err := w.claimsAPI().Create(w.t.Context(), claim, metav1.CreateOptions{})
	w.must(err)
	w.note("claim %s (%s) of class %s is made", name, created.UID, class)
}

func (w *world) deleteClaim(name string) {
	w.note("claim %s is deleted", name)
	w.must(w.claimsAPI().Delete(w.t.Context(), name, metav1.DeleteOptions{}))
}

// schedule gives some node to each claim that waits for one, as if a pod had come for it.
func (w *world) schedule() {
	for _, claim := range w.claims() {
		waits := claim.Spec.VolumeName == "" && claim.Annotations[storagehelpers.AnnSelectedNode] == ""
		if waits && *claim.Spec.StorageClassName != immediateClass && !w.schedulerPaused {
			w.editClaim(claim.Name, on(pick(w.random, nodeNames)))
		}
	}
}

// bind is Kubernetes' PV controller.
func (w *world) bind() {
	for _, pv := range w.volumes() {
		ref := pv.Spec.ClaimRef
		if ref == nil {
			continue
		}
		claim, phase := w.claim(ref.Name), v1.VolumeReleased
		if claim != nil && claim.UID == ref.UID {
			phase = v1.VolumeBound
		}
		if pv.Status.Phase != phase {
			w.editVolume(pv.Name, func(pv *v1.PersistentVolume) {
				pv.Status.Phase, pv.Status.LastPhaseTransitionTime = phase, new(metav1.Now())
			})
		}
		if phase == v1.VolumeBound && claim.Status.Phase != v1.ClaimBound {
			w.editClaim(claim.Name, func(claim *v1.PersistentVolumeClaim) {
				claim.Spec.VolumeName = pv.Name
				claim.Status = v1.PersistentVolumeClaimStatus{Phase: v1.ClaimBound, Capacity: pv.Spec.Capacity}
			})
			w.writeData(&pv)
		}
	}
}

// restoreFromBackup loses a claim and its PV, and brings them back a minute apart with new UIDs.
func (w *world) restoreFromBackup(claim *v1.PersistentVolumeClaim) {
	pv := w.volume(claim.Spec.VolumeName)
	w.note("claim %s and %s are restored from a backup", claim.Name, pv.Name)
	w.api.mu.Lock()
	w.awaitingClaim.Insert(pv.Name)
	_ = w.api.ObjectTracker.Delete(v1.SchemeGroupVersion.WithResource("persistentvolumes"), "", pv.Name)
	_ = w.api.ObjectTracker.Delete(v1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), claimNamespace, claim.Name)
	w.api.mu.Unlock()

	pv.Status, claim.Status = v1.PersistentVolumeStatus{}, v1.PersistentVolumeClaimStatus{}
	_, err := w.volumesAPI().Create(w.t.Context(), pv, metav1.CreateOptions{})
	w.must(err)
	w.after(time.Minute, func() {
		_, err := w.claimsAPI().Create(w.t.Context(), claim, metav1.CreateOptions{})
		w.must(err)
		w.api.mu.Lock()
		defer w.api.mu.Unlock()
		w.awaitingClaim.Delete(pv.Name)
	})
}

func (w *world) provision(name, class string, edits ...claimEdit) *v1.PersistentVolume {
	w.t.Helper()
	w.addClaim(name, class, edits...)
	return w.awaitBound(name, time.Minute)
}

func (w *world) awaitBound(name string, limit time.Duration) *v1.PersistentVolume {
	w.t.Helper()
	w.await(limit, func() error {
		return complain(w.claim(name).Status.Phase != v1.ClaimBound, "claim %s is not Bound", name)
	})
	return w.volume(w.claim(name).Spec.VolumeName)
}

func (w *world) awaitGone(pv *v1.PersistentVolume, limit time.Duration) {
	w.t.Helper()
	w.await(limit, func() error { return complain(w.volume(pv.Name) != nil, "PV %s is still there", pv.Name) })
}

// eventsOn returns the messages of an object's events, one on each line.
func (w *world) eventsOn(name string) string {
	events, err := w.admin.CoreV1().Events("").List(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	var messages []string
	for _, event := range events.Items {
		if event.InvolvedObject.Name == name {
			messages = append(messages, event.Type+": "+event.Message)
		}
	}
	return strings.Join(messages, "\n")
}

func (w *world) awaitEvent(name, text string, limit time.Duration) {
	w.t.Helper()
	w.await(limit, func() error {
		return complain(!strings.Contains(w.eventsOn(name), text), "no event on %s says %q", name, text)
	})
}

func complain(wrong bool, format string, args ...any) error {
	if wrong {
		return fmt.Errorf(format, args...)
	}
	return nil
}
