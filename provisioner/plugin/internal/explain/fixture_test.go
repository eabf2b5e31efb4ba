package explain

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// stage is a cluster with a running controller and the classes "local", which is anynode's, and "manual".
// A pointer that one of its methods returns is good until the next object of that kind is added.
type stage struct{ *view.View }

func newStage() stage {
	wait := new(storagev1.VolumeBindingWaitForFirstConsumer)
	return stage{&view.View{
		Taken:   time.Now(),
		Install: install.Install{Deployment: &appsv1.Deployment{ObjectMeta: meta("anynode"), Status: appsv1.DeploymentStatus{ReadyReplicas: 1}}},
		Lists: state.Lists{Classes: []storagev1.StorageClass{
			{ObjectMeta: metav1.ObjectMeta{Name: "local"}, Provisioner: names.Provisioner, VolumeBindingMode: wait},
			{ObjectMeta: metav1.ObjectMeta{Name: "manual"}, Provisioner: storagehelpers.NotSupportedProvisioner, VolumeBindingMode: wait},
		}},
	}}
}

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name), Annotations: map[string]string{}}
}

func last[T any](items *[]T, item T) *T {
	*items = append(*items, item)
	return &(*items)[len(*items)-1]
}

// node takes taints as key=value:Effect.
func (s stage) node(name string, taints ...string) {
	node := last(&s.Nodes, v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}}})
	for _, text := range taints {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(pair, "=")
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Value: value, Effect: v1.TaintEffect(effect)})
	}
}

func (s stage) pod(name string, claims ...string) *v1.Pod {
	pod := last(&s.Pods, v1.Pod{ObjectMeta: meta(name), Status: v1.PodStatus{Phase: v1.PodPending}})
	for _, claim := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{VolumeSource: v1.VolumeSource{
			PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
	return pod
}

func size(quantity string) v1.ResourceList {
	return v1.ResourceList{v1.ResourceStorage: resource.MustParse(quantity)}
}

func (s stage) claim(name, class string) *v1.PersistentVolumeClaim {
	return last(&s.Claims, v1.PersistentVolumeClaim{
		ObjectMeta: meta(name),
		Spec: v1.PersistentVolumeClaimSpec{
			StorageClassName: &class,
			AccessModes:      []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			Resources:        v1.VolumeResourceRequirements{Requests: size("1Gi")},
		},
		Status: v1.PersistentVolumeClaimStatus{Phase: v1.ClaimPending},
	})
}

func (s stage) pv(name, class, node string) *v1.PersistentVolume {
	home := &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1.LabelHostname: node}}}
	affinity, _ := volume.Affinity(home, []string{v1.LabelHostname})
	return last(&s.Volumes, v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name), Annotations: map[string]string{}},
		Spec: v1.PersistentVolumeSpec{
			StorageClassName: class, Capacity: size("1Gi"), NodeAffinity: affinity,
			AccessModes:                   []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			PersistentVolumeSource:        v1.PersistentVolumeSource{Local: &v1.LocalVolumeSource{Path: "/mnt/" + name}},
			PersistentVolumeReclaimPolicy: v1.PersistentVolumeReclaimRetain,
		},
		Status: v1.PersistentVolumeStatus{Phase: v1.VolumeAvailable},
	})
}

func (s stage) bound(name, node string) {
	s.pv("pv-"+name, "local", node).Status.Phase = v1.VolumeBound
	claim := s.claim(name, "local")
	claim.Spec.VolumeName, claim.Status.Phase = "pv-"+name, v1.ClaimBound
}

// warn adds a warning of the controller's, later than those before it.
func (s stage) warn(name, reason, message string) *v1.Event {
	return last(&s.Events, v1.Event{
		InvolvedObject: v1.ObjectReference{UID: types.UID("uid-" + name)}, Type: v1.EventTypeWarning, Reason: reason, Message: message,
		Source: v1.EventSource{Component: names.Provisioner + "_replica"}, LastTimestamp: metav1.Unix(int64(len(s.Events)+1), 0),
	})
}

// refuse adds the claim "c", which the controller could not serve on node a.
func (s stage) refuse(err error) *v1.Event {
	s.claim("c", "local").Annotations[storagehelpers.AnnSelectedNode] = "a"
	return s.warn("c", names.ReasonProvisioningFailed, errcode.Labelled(fmt.Errorf("cannot create the volume on node a: %w", err)).Error())
}

// expect requires exactly these causes. Of the texts, those that start with "!" must not appear.
func expect(t *testing.T, report Report, causes []Cause, texts ...string) {
	t.Helper()
	var got []Cause
	var printed strings.Builder
	for _, f := range report.Findings {
		got = append(got, f.Cause)
		fmt.Fprintln(&printed, f.Summary, f.Affects, f.Nodes, f.Details, f.Fix)
	}
	if !slices.Equal(got, causes) {
		t.Fatalf("the causes are %v, want %v:\n%s", got, causes, &printed)
	}
	for _, text := range texts {
		if part, banned := strings.CutPrefix(text, "!"); strings.Contains(printed.String(), part) == banned {
			t.Errorf("want %q in:\n%s", text, &printed)
		}
	}
}
