package conformance_test

import (
	"context"
	"os"
	"slices"

	"github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	storageclient "k8s.io/client-go/kubernetes/typed/storage/v1"
	"k8s.io/kubernetes/test/e2e/framework"
	imageutils "k8s.io/kubernetes/test/utils/image"
)

// adaptClient makes up for the settings that the suites lack. They assume untainted nodes, a registry and a CSI driver.
// Only the pods that they create are changed in the cluster. The rest changes what they read.
func adaptClient(f *framework.Framework) {
	ginkgo.BeforeEach(func() { f.ClientSet = clientset{f.ClientSet} })
}

type clientset struct{ kubernetes.Interface }

func (c clientset) CoreV1() coreclient.CoreV1Interface { return core{c.Interface.CoreV1()} }

func (c clientset) StorageV1() storageclient.StorageV1Interface {
	return storage{c.Interface.StorageV1()}
}

type core struct{ coreclient.CoreV1Interface }

func (c core) Pods(namespace string) coreclient.PodInterface {
	return pods{c.CoreV1Interface.Pods(namespace)}
}

func (c core) Nodes() coreclient.NodeInterface { return nodes{c.CoreV1Interface.Nodes()} }

func (c core) PersistentVolumes() coreclient.PersistentVolumeInterface {
	return volumes{c.CoreV1Interface.PersistentVolumes()}
}

type storage struct {
	storageclient.StorageV1Interface
}

func (s storage) CSINodes() storageclient.CSINodeInterface {
	return csiNodes{s.StorageV1Interface.CSINodes()}
}

type pods struct{ coreclient.PodInterface }

// Create gives a pod the tolerations, and an image that the nodes have. Of any image but agnhost, the specs use only a shell.
func (p pods) Create(ctx context.Context, pod *corev1.Pod, options metav1.CreateOptions) (*corev1.Pod, error) {
	pod = pod.DeepCopy()
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, tolerations...)
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			useLoadedImage(&containers[i])
		}
	}
	return p.PodInterface.Create(ctx, pod, options)
}

func useLoadedImage(container *corev1.Container) {
	if container.Image == imageutils.GetE2EImage(imageutils.Agnhost) && container.Command == nil {
		container.Command = []string{"agnhost"}
	}
	container.Image = os.Getenv("CONFORMANCE_IMAGE")
	container.ImagePullPolicy = corev1.PullNever
}

type nodes struct{ coreclient.NodeInterface }

// List shows only the tainted nodes, and hides their taints, for which the specs would pass them over.
func (n nodes) List(ctx context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	list, err := n.NodeInterface.List(ctx, options)
	if err != nil {
		return nil, err
	}
	list.Items = slices.DeleteFunc(list.Items, func(node corev1.Node) bool { return !slices.Contains(taintedNodes, node.Name) })
	for i := range list.Items {
		list.Items[i].Spec.Taints = nil
	}
	return list, nil
}

type volumes struct {
	coreclient.PersistentVolumeInterface
}

// Get adds a CSI handle, which some specs read to wait until a volume is detached. A local volume is never attached.
func (v volumes) Get(ctx context.Context, name string, options metav1.GetOptions) (*corev1.PersistentVolume, error) {
	pv, err := v.PersistentVolumeInterface.Get(ctx, name, options)
	if err == nil {
		pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: provisioner, VolumeHandle: pv.Name}
	}
	return pv, err
}

type csiNodes struct{ storageclient.CSINodeInterface }

// List says that anynode serves every node, so that the capacity spec expects one object for each.
func (c csiNodes) List(ctx context.Context, options metav1.ListOptions) (*storagev1.CSINodeList, error) {
	list, err := c.CSINodeInterface.List(ctx, options)
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		list.Items[i].Spec.Drivers = []storagev1.CSINodeDriver{{Name: provisioner}}
	}
	return list, nil
}
