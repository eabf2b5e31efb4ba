package moving

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// PlanImport returns the claim that the import would fill, with a size that is yet to be set, or what speaks against it.
func (c *Cluster) PlanImport(ctx context.Context, found *survey.Survey, job move.Import, className string) (*v1.PersistentVolumeClaim, error) {
	if _, err := found.Select([]string{job.From}); err != nil {
		return nil, err
	}
	targets, err := found.Select([]string{job.To})
	if err != nil {
		return nil, err
	}
	storageClass, err := c.classFor(ctx, found, className)
	if err != nil {
		return nil, err
	}
	claim := &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Claim},
		Spec: v1.PersistentVolumeClaimSpec{
			StorageClassName: &storageClass.Name, AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			Resources: v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}
	if _, err := job.Check(c.Install.Resolve, storageClass, claim, targets[0]); err != nil {
		return nil, err
	}
	_, err = c.Client.CoreV1().PersistentVolumeClaims(job.Namespace).Create(ctx, claim.DeepCopy(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("claim %s exists already, and an import never overwrites one; name a new claim", job.Claim)
	}
	return claim, err
}

func (c *Cluster) classFor(ctx context.Context, found *survey.Survey, name string) (*storagev1.StorageClass, error) {
	if name != "" {
		return c.Client.StorageV1().StorageClasses().Get(ctx, name, metav1.GetOptions{})
	}
	served := slices.DeleteFunc(slices.Clone(found.Classes), func(c survey.Class) bool { return c.Object == nil })
	if len(served) == 1 {
		return served[0].Object, nil
	}
	var choices []string
	for _, class := range served {
		choices = append(choices, class.Name)
	}
	return nil, fmt.Errorf("anynode serves %d classes; name one with --class: %s", len(served), strings.Join(choices, ", "))
}

// StartImport writes the journal, and then the claim that has the controller read it.
func (c *Cluster) StartImport(ctx context.Context, job move.Import, claim *v1.PersistentVolumeClaim) (id string, err error) {
	entry := move.ImportEntry{ID: rand.String(10), Job: job}
	entry.Enter(move.Checking)
	if _, err := c.Imports.Save(ctx, entry); err != nil {
		return "", err
	}
	claim.Spec.VolumeName = move.ImportedVolume(entry.ID)
	if _, err := c.Client.CoreV1().PersistentVolumeClaims(job.Namespace).Create(ctx, claim, metav1.CreateOptions{}); err != nil {
		return "", errors.Join(err, c.Imports.Delete(context.WithoutCancel(ctx), entry.ID))
	}
	return entry.ID, nil
}
