package undelete

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

const purgeTimeout = time.Minute

// Purge ends the keeping of a PV, unless it has changed since it was read, and waits until the controller has removed it.
func Purge(ctx context.Context, client kubernetes.Interface, pv *v1.PersistentVolume) error {
	volumes, expired := client.CoreV1().PersistentVolumes(), pv.DeepCopy()
	kept.Expire(expired)
	if _, err := volumes.Update(ctx, expired, metav1.UpdateOptions{}); apierrors.IsConflict(err) {
		return fmt.Errorf("PV %s has changed since it was shown, so it is kept; run the command again", pv.Name)
	} else if err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, pollInterval, purgeTimeout, true, func(ctx context.Context) (bool, error) {
		_, err := volumes.Get(ctx, pv.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return false, err
	})
	if err != nil {
		return fmt.Errorf("the controller has yet to remove PV %s, and goes on trying (%w); see: kubectl describe pv %[1]s", pv.Name, err)
	}
	return nil
}
