package capacity

import (
	"crypto/sha256"
	"fmt"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	storageapply "k8s.io/client-go/applyconfigurations/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// driverLabel is the label by which CSI drivers tell their objects from each other's.
const driverLabel = "csi.storage.k8s.io/drivername"

// offer is one class on one node, for which one CSIStorageCapacity is published.
type offer struct {
	node         *v1.Node
	storageClass *storagev1.StorageClass
	// class is nil if the StorageClass is invalid.
	class *class.Class
	// paths is empty where the node would refuse the class, whatever its disks hold.
	paths []string
}

// offersOf returns nothing for a node that is gone, or that no selector could single out.
func (p *Publisher) offersOf(nodeName string) []offer {
	node, err := p.cluster.Nodes.Lister().Get(nodeName)
	if err != nil || node.Labels[v1.LabelHostname] == "" {
		return nil
	}
	var offers []offer
	for _, storageClass := range p.cluster.AllClasses() {
		// The scheduler heeds no capacity for a class that was taken over: its provisioner has no CSIDriver.
		if storageClass.Provisioner == names.Provisioner {
			offers = append(offers, p.offer(node, storageClass))
		}
	}
	return offers
}

func (p *Publisher) offer(node *v1.Node, storageClass *storagev1.StorageClass) offer {
	o := offer{node: node, storageClass: storageClass}
	if o.class, _ = p.inventories.Classes(storageClass, nil); o.fitsAnywhere() {
		return o
	}
	_, err := volume.Affinity(node, o.class.NodeAffinityKeys)
	if err == nil && nodefit.RunsLinux(node) && nodefit.InTopology(node, storageClass.AllowedTopologies) && p.dispatcher.CheckNode(node) == nil {
		o.paths = nodefit.OpenPaths(node, o.class.PathsOn(node))
	}
	return o
}

// fitsAnywhere holds for an invalid class, whose claims would otherwise never reach Provision, which tells them what is wrong.
// It holds for a shared one too: its room does not depend on the node, and a figure for each node would count it many times.
func (o offer) fitsAnywhere() bool { return o.class == nil || o.class.Shared }

// name is a hash of everything that the figures depend on, except the disks' contents. So an
// object with the right name is current, also after a restart, and any other is obsolete.
func (o offer) name() string {
	facts := fmt.Appendf(nil, "%q %q %q %q %q %q",
		o.node.Name, o.node.UID, o.node.Labels[v1.LabelHostname], o.storageClass.Name, o.storageClass.UID, o.paths)
	for _, override := range class.Overrides(o.storageClass) {
		facts = fmt.Appendf(facts, " %q", override)
	}
	sum := sha256.Sum256(facts)
	return fmt.Sprintf("anynode-%x", sum[:10])
}

func (o offer) object(namespace string, owners []metav1.OwnerReference, r room) *storageapply.CSIStorageCapacityApplyConfiguration {
	host := map[string]string{v1.LabelHostname: o.node.Labels[v1.LabelHostname]}
	object := storageapply.CSIStorageCapacity(o.name(), namespace).
		WithLabels(map[string]string{driverLabel: names.Provisioner}).
		WithLabels(host).
		WithAnnotations(map[string]string{names.Node: o.node.Name}).
		WithStorageClassName(o.storageClass.Name).
		WithNodeTopology(metaapply.LabelSelector().WithMatchLabels(host)).
		WithCapacity(*resource.NewQuantity(r.total, resource.BinarySI)).
		WithMaximumVolumeSize(*resource.NewQuantity(r.largest, resource.BinarySI))
	for _, owner := range owners {
		object.WithOwnerReferences(metaapply.OwnerReference().
			WithAPIVersion(owner.APIVersion).WithKind(owner.Kind).WithName(owner.Name).WithUID(owner.UID))
	}
	return object
}
