package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// isCachedAnnotation says whether the cache keeps an annotation of a node.
func isCachedAnnotation(key string) bool {
	return strings.HasPrefix(key, names.ReplacedDiskPrefix) ||
		slices.Contains(append(names.AutoscalerAnnotations(), names.Protected, names.EvacuateTo, names.EvacuatePaths), key)
}

// AnnotateNode replaces the annotations that the cache has of the node, and leaves its others.
// It fails with a conflict if the node is no longer as the caller saw it.
func (c *Cluster) AnnotateNode(ctx context.Context, node *v1.Node, annotations map[string]string) error {
	// Each key is named, since a computed patch would remove the whole map with the last cached one.
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = node.ResourceVersion, map[string]*string{}
	for key := range node.Annotations {
		patch.Metadata.Annotations[key] = nil
	}
	for key, value := range annotations {
		patch.Metadata.Annotations[key] = &value
	}
	encoded, _ := json.Marshal(patch) // Strings always encode.
	if _, err := c.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.StrategicMergePatchType, encoded, metav1.PatchOptions{}); err != nil {
		return fmt.Errorf("annotate node %s: %w", node.Name, err)
	}
	return nil
}
