//go:build e2e

package takeover_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// oldInstall stands in for a provisioner that anynode replaces. It lives in the scenario's namespace.
type oldInstall struct {
	harness.Exclusive
	provisioner string
}

func newOldInstall(t *testing.T, provisioner string) oldInstall {
	return oldInstall{Exclusive: harness.Alone(t), provisioner: provisioner}
}

func (o oldInstall) takeOver() {
	o.T.Helper()
	o.Defer(func() {
		o.Run("kubectl", "--namespace", harness.InstallNamespace, "delete", "configmap", "anynode-takeover", "--ignore-not-found")
	})
	o.Reconfigure("--set", "takeover.provisioner="+o.provisioner)
}

func (o oldInstall) class(parameters, annotations map[string]string) string {
	o.T.Helper()
	return o.Class(func(class *storagev1.StorageClass) {
		class.Provisioner, class.Parameters, class.Annotations = o.provisioner, parameters, annotations
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, "anynode.io/takeover-namespace", o.Namespace)
	})
}

// unschedulablePod is a controller's pod that is never scheduled.
func unschedulablePod(name string, env ...corev1.EnvVar) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": name}
	return &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
		SchedulerName: "none",
		Containers:    []corev1.Container{{Name: "controller", Image: harness.Busybox, Env: env}},
	}}
}

func (o oldInstall) deploy(name string, replicas int32, env ...corev1.EnvVar) {
	o.T.Helper()
	selector, pod := unschedulablePod(name, env...)
	_, err := o.Client.AppsV1().Deployments(o.Namespace).Create(o.Ctx, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector, Template: pod},
	}, metav1.CreateOptions{})
	o.Must(err)
	o.Defer(func() { o.kubectl("delete", "deployment", name, "--ignore-not-found") })
}

func (o oldInstall) deployDaemonSet(name string) {
	o.T.Helper()
	selector, pod := unschedulablePod(name)
	_, err := o.Client.AppsV1().DaemonSets(o.Namespace).Create(o.Ctx, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: selector, Template: pod},
	}, metav1.CreateOptions{})
	o.Must(err)
	o.Defer(func() { o.kubectl("delete", "daemonset", name) })
}

// awaitVerdict returns what stands on the class, once that begins with the reason.
func (o oldInstall) awaitVerdict(class, reason string) (verdict string) {
	o.T.Helper()
	o.Await("class "+class+" to say "+reason, func() error {
		object, err := o.Client.StorageV1().StorageClasses().Get(o.Ctx, class, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if verdict = object.Annotations["anynode.io/takeover"]; !strings.HasPrefix(verdict, reason+": ") {
			return fmt.Errorf("the verdict %q", verdict)
		}
		return nil
	})
	return verdict
}

func (o oldInstall) kubectl(args ...string) {
	o.T.Helper()
	o.Run("kubectl", slices.Concat([]string{"--namespace", o.Namespace}, args)...)
}

// oldShape is how a release of a provisioner writes its PVs.
type oldShape struct {
	// path has PV for the PV's name.
	path                string
	local               bool
	term                *corev1.NodeSelectorTerm
	labels, annotations map[string]string
}

func requires(key, value string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}}
}

func onHostname(value string) *corev1.NodeSelectorTerm {
	return &corev1.NodeSelectorTerm{MatchExpressions: requires(corev1.LabelHostname, value)}
}

// volume makes a directory with a file on the node, and a PV and a claim that are bound.
func (o oldInstall) volume(claim, class, node string, shape oldShape) harness.Volume {
	o.T.Helper()
	pv := &corev1.PersistentVolume{
		ObjectMeta: o.ClusterMeta("pvc-" + string(uuid.NewUUID())),
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:              class,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")},
			AccessModes:                   []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			ClaimRef:                      &corev1.ObjectReference{Namespace: o.Namespace, Name: claim},
		},
	}
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, "pv.kubernetes.io/provisioned-by", o.provisioner)
	maps.Copy(pv.Annotations, shape.annotations)
	maps.Copy(pv.Labels, shape.labels)
	path := strings.Replace(shape.path, "PV", pv.Name, 1)
	if shape.local {
		pv.Spec.Local = &corev1.LocalVolumeSource{Path: path}
	} else {
		pv.Spec.HostPath = &corev1.HostPathVolumeSource{Path: path, Type: new(corev1.HostPathDirectoryOrCreate)}
	}
	if shape.term != nil {
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{*shape.term}}}
	}
	o.WriteFile(node, path+"/file", claim)
	pv, err := o.Client.CoreV1().PersistentVolumes().Create(o.Ctx, pv, metav1.CreateOptions{})
	o.Must(err)
	o.Claim(claim, class, func(claim *corev1.PersistentVolumeClaim) { claim.Spec.VolumeName = pv.Name })
	return harness.Volume{Claim: claim, PV: pv, Node: node, Path: path}
}

func (o oldInstall) deleteAll(volumes ...harness.Volume) {
	o.T.Helper()
	for _, volume := range volumes {
		o.DeleteClaim(volume.Claim)
	}
	for _, volume := range volumes {
		o.AwaitDeleted(volume)
	}
}

// expectKept releases a volume that anynode must refuse to delete, for this reason.
func (o oldInstall) expectKept(volume harness.Volume, reason string) {
	o.T.Helper()
	o.DeleteClaim(volume.Claim)
	o.AwaitPVEvent(volume.PV.Name, reason)
	if data := o.ReadFile(volume.Node, volume.Path+"/file"); data != volume.Claim {
		o.T.Errorf("%s holds %q", volume.Path, data)
	}
	o.Sh(volume.Node, `rm -r "$1"`, volume.Path)
}

func (o oldInstall) hasFinalizer(volume harness.Volume, want bool) func() error {
	return func() error {
		finalizers := o.GetPV(volume.PV.Name).Finalizers
		if slices.Contains(finalizers, "external-provisioner.volume.kubernetes.io/finalizer") != want {
			return fmt.Errorf("the finalizers %v", finalizers)
		}
		return nil
	}
}
