package transfer

import (
	"context"
	"crypto/rand"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// A job's key is in a Secret, because many programs may read pods. The controller may create Secrets
// and nothing more, so an empty ConfigMap owns this one, and takes it along when the job ends.

const secretKey = "key"

func keyOwnerName(jobID string) string { return "anynode-key-" + jobID }

// ensureKey returns the name of the job's Secret.
func (r *Runner) ensureKey(ctx context.Context, jobID string) (string, error) {
	configMaps, ofJob := r.Client.CoreV1().ConfigMaps(r.Namespace), map[string]string{names.JobLabel: jobID}
	owner, err := configMaps.Get(ctx, keyOwnerName(jobID), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		meta := metav1.ObjectMeta{Name: keyOwnerName(jobID), Labels: ofJob, OwnerReferences: r.Owners}
		owner, err = configMaps.Create(ctx, &v1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		// The passes of a move's volumes start together.
		owner, err = configMaps.Get(ctx, keyOwnerName(jobID), metav1.GetOptions{})
	}
	if err != nil {
		return "", fmt.Errorf("make the key of the copy: %w", err)
	}
	// Named by the UID, so that it cannot be mistaken for an earlier one that is about to be collected.
	name := "anynode-key-" + string(owner.UID)
	_, err = r.Client.CoreV1().Secrets(r.Namespace).Create(ctx, &v1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: ofJob,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}},
		},
		Immutable: new(true),
		Data:      map[string][]byte{secretKey: []byte(rand.Text() + rand.Text())},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return "", fmt.Errorf("make the key of the copy: %w", err)
	}
	return name, nil
}

func (r *Runner) removeKey(ctx context.Context, jobID string) error {
	err := r.Client.CoreV1().ConfigMaps(r.Namespace).Delete(ctx, keyOwnerName(jobID), metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove the key of the copy: %w", err)
	}
	return nil
}

func keyVariable(secret string) v1.EnvVar {
	key := &v1.SecretKeySelector{LocalObjectReference: v1.LocalObjectReference{Name: secret}, Key: secretKey}
	return v1.EnvVar{Name: task.KeyVariable, ValueFrom: &v1.EnvVarSource{SecretKeyRef: key}}
}
