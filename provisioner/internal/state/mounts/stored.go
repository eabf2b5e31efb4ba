package mounts

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const mountsKey = "mounts.json"

// Load reads each node's ConfigMap. One that is damaged is skipped, and the next helper on its node replaces it.
func (h *History) Load(ctx context.Context, api corev1.ConfigMapInterface) error {
	list, err := api.List(ctx, metav1.ListOptions{LabelSelector: names.MountsLabel})
	if err != nil {
		return fmt.Errorf("read which nodes have had disks: %w", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, stored := range list.Items {
		var known ofNode
		if err := json.Unmarshal([]byte(stored.Data[mountsKey]), &known); err != nil {
			klog.FromContext(ctx).Error(err, "Skipping a node's mounts", "configMap", stored.Name)
			continue
		}
		h.set(stored.Annotations[names.Node], known)
	}
	return nil
}

// Save writes the node's ConfigMap, or removes it if the node has had no disk.
func (h *History) Save(ctx context.Context, api corev1.ConfigMapInterface, node string, owners []metav1.OwnerReference) error {
	h.mu.Lock()
	known := h.byNode[node]
	h.mu.Unlock()
	// A node's name may be too long to be a part of another.
	name := fmt.Sprintf("anynode-mounts-%.8x", sha256.Sum256([]byte(node)))
	if known.isEmpty() {
		if err := api.Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	}
	encoded, _ := json.Marshal(known) // Strings always encode.
	stored := &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{names.MountsLabel: "true"}, Annotations: map[string]string{names.Node: node}, OwnerReferences: owners,
		},
		Data: map[string]string{mountsKey: string(encoded)},
	}
	earlier, err := api.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = api.Create(ctx, stored, metav1.CreateOptions{})
	} else if err == nil {
		stored.UID, stored.ResourceVersion = earlier.UID, earlier.ResourceVersion
		_, err = api.Update(ctx, stored, metav1.UpdateOptions{})
	}
	return err
}
