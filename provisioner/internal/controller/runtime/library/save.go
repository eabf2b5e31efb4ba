package library

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// savingClient is the library's client. The library offers no other hook into its saving and deleting of PVs.
type savingClient struct {
	kubernetes.Interface
	handlers *Handlers
}

func (c savingClient) CoreV1() corev1.CoreV1Interface {
	return savingCore{c.Interface.CoreV1(), c.handlers}
}

type savingCore struct {
	corev1.CoreV1Interface
	handlers *Handlers
}

func (c savingCore) PersistentVolumes() corev1.PersistentVolumeInterface {
	return savingVolumes{c.CoreV1Interface.PersistentVolumes(), c.handlers}
}

type savingVolumes struct {
	corev1.PersistentVolumeInterface
	handlers *Handlers
}

// Create sets the PV's provisioning time on each try, so that a PV that is saved late does not
// look restored from a backup. It reports a failure on the claim, which the library only logs.
func (v savingVolumes) Create(ctx context.Context, pv *v1.PersistentVolume, options metav1.CreateOptions) (*v1.PersistentVolume, error) {
	saved, err := v.PersistentVolumeInterface.Create(ctx, volume.Redated(pv, time.Now()), options)
	switch claim := pv.Spec.ClaimRef; {
	case err == nil:
		klog.FromContext(ctx).Info("Saved the PV", "claim", klog.KRef(claim.Namespace, claim.Name), "pv", pv.Name)
	case !apierrors.IsAlreadyExists(err):
		failure := errcode.PVNotSaved.Errorf("the directory is made, and PV %s cannot be saved: %w; if this lasts, check the cluster's admission policies", pv.Name, err)
		v.handlers.Events.Event(claim, v1.EventTypeWarning, names.ReasonProvisioningFailed, errcode.Labelled(failure).Error())
	}
	return saved, err
}

// Delete adds the last line of a volume's life to the log.
func (v savingVolumes) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	err := v.PersistentVolumeInterface.Delete(ctx, name, options)
	if err == nil {
		klog.FromContext(ctx).Info("Deleted the PV", "pv", name)
	}
	return err
}
