package takeover_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/takeover"
)

const (
	rancher   = "rancher.io/local-path"
	stock     = "local-path-storage"
	finalizer = "external-provisioner.volume.kubernetes.io/finalizer"
)

// rig is a Takeover on a fake API server. Its methods return once all that they set off has settled.
type rig struct {
	*takeover.Takeover
	t      *testing.T
	client *fake.Clientset
	events *record.FakeRecorder
	stop   func()
}

func run(t *testing.T, provisioner string, objects []runtime.Object, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		for _, name := range []string{"a", "b"} {
			objects = append(objects, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}}})
		}
		r := &rig{t: t, client: fake.NewSimpleClientset(objects...), events: record.NewFakeRecorder(100), stop: func() {}}
		r.restart(provisioner)
		test(r)
	})
}

func (r *rig) restart(provisioner string) {
	r.stop()
	ctx, cancel := context.WithCancel(r.t.Context())
	r.stop = cancel
	view, err := cluster.New(r.client)
	r.must(err)
	view.Start(ctx)
	view.WaitUntilFilled(ctx)
	r.Takeover, err = takeover.New(ctx, takeover.Config{Provisioner: provisioner, Namespace: "anynode", Cluster: view, Events: r.events})
	r.must(err)
	go r.Run(ctx)
	synctest.Wait()
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
	synctest.Wait()
}

func (r *rig) expectError(err error, want string) {
	r.t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		r.t.Errorf("got %v, want an error with %q", err, want)
	}
}

// expectEvents takes all events so far, and wants one for each text.
func (r *rig) expectEvents(want ...string) {
	r.t.Helper()
	if len(r.events.Events) != len(want) {
		r.t.Fatalf("got %d events, want %q", len(r.events.Events), want)
	}
	for _, text := range want {
		if event := <-r.events.Events; !strings.Contains(event, text) {
			r.t.Errorf("got the event %q, want %q", event, text)
		}
	}
}

func (r *rig) scale(namespace string, wanted, running int32) {
	deployment := oldController(namespace, wanted)
	deployment.Status.Replicas = running
	_, err := r.client.AppsV1().Deployments(namespace).Update(r.t.Context(), deployment, metav1.UpdateOptions{})
	r.must(err)
}

func (r *rig) remove(group, resource, namespace, name string) {
	r.must(r.client.Tracker().Delete(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}, namespace, name))
}

func (r *rig) pv(name string) *v1.PersistentVolume {
	pv, err := r.client.CoreV1().PersistentVolumes().Get(r.t.Context(), name, metav1.GetOptions{})
	r.must(err)
	return pv
}

// resolve returns the base paths of the old class, or "nil" if the class is left alone.
func (r *rig) resolve() (string, error) {
	c, err := r.Resolver(class.Native)(oldClass(nil), nil)
	if c == nil {
		return "nil", err
	}
	return strings.Join(c.Paths, ","), err
}

func (r *rig) expectPaths(want string) {
	r.t.Helper()
	if got, err := r.resolve(); got != want || err != nil {
		r.t.Errorf("the class has the paths %s (%v), want %s", got, err, want)
	}
}

// delete returns nil if the PV gets as far as the Deleter.
func (r *rig) delete(name string) error { return r.CheckDelete(r.t.Context(), r.pv(name)) }

func oldController(namespace string, replicas int32) *appsv1.Deployment {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "local-path-provisioner"}}
	deployment.Spec.Replicas, deployment.Spec.Template.Spec.Containers = &replicas, []v1.Container{{}}
	return deployment
}

func oldConfig(namespace, base string) *v1.ConfigMap {
	return &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "local-path-config"},
		Data:       map[string]string{"config.json": `{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["` + base + `"]}]}`},
	}
}

func oldClass(annotations map[string]string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "old", Annotations: annotations}, Provisioner: rancher}
}

// oldPV is Bound. It has no affinity if the node is empty.
func oldPV(name, dir, node string) *v1.PersistentVolume {
	pv := &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name), Annotations: map[string]string{storagehelpers.AnnDynamicallyProvisioned: rancher}},
		Spec: v1.PersistentVolumeSpec{
			StorageClassName:              "old",
			ClaimRef:                      &v1.ObjectReference{Namespace: "ns", Name: "data"},
			PersistentVolumeReclaimPolicy: v1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource:        v1.PersistentVolumeSource{HostPath: &v1.HostPathVolumeSource{Path: dir}},
		},
		Status: v1.PersistentVolumeStatus{Phase: v1.VolumeBound},
	}
	if node != "" {
		pv.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
			MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelHostname, Operator: v1.NodeSelectorOpIn, Values: []string{node}}},
		}}}}
	}
	return pv
}
