package harness

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// A ClassEdit changes a class before it is created.
type ClassEdit func(*storagev1.StorageClass)

// Class creates a class and returns its name. Unedited, it waits for the first
// consumer, deletes its volumes, lets them grow, and keeps them in Base.
func (s *Scenario) Class(edits ...ClassEdit) string {
	s.T.Helper()
	class := &storagev1.StorageClass{
		ObjectMeta:           s.ClusterMeta(s.Namespace + "-" + rand.String(4)),
		Provisioner:          Provisioner,
		Parameters:           map[string]string{"paths": s.Base},
		VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowVolumeExpansion: new(true),
	}
	for _, edit := range edits {
		edit(class)
	}
	if class.Parameters["paths"] == s.Base {
		s.makeBase()
	}
	_, err := s.Client.StorageV1().StorageClasses().Create(s.Ctx, class, metav1.CreateOptions{})
	s.Must(err)
	return class.Name
}

// makeBase spares the scenario the seconds that a first claim takes on a missing path. One that is about that names its own.
func (s *Scenario) makeBase() {
	s.T.Helper()
	for _, node := range []string{Untainted, NoSchedule, NoExecute} {
		s.Sh(node, `mkdir -p "$1"`, s.Base)
	}
}

// Parameter sets one parameter of a class.
func Parameter(key, value string) ClassEdit {
	return func(class *storagev1.StorageClass) { class.Parameters[key] = value }
}

// Retain makes a class keep its volumes.
func Retain(class *storagev1.StorageClass) {
	class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
}
