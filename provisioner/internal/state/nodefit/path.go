package nodefit

import (
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// EvacuatedPaths returns the node's drives that are being emptied, each as the path that it is mounted at.
func EvacuatedPaths(node *v1.Node) []string {
	var paths []string
	for typed := range strings.SplitSeq(node.Annotations[names.EvacuatePaths], ",") {
		if typed = strings.TrimSpace(typed); typed != "" {
			paths = append(paths, path.Clean(typed))
		}
	}
	return paths
}

// EvacuatedPathAbove returns the drive that is being emptied and has the base path, or "".
func EvacuatedPathAbove(node *v1.Node, base string) string {
	for _, drive := range EvacuatedPaths(node) {
		if task.Within(base, drive) {
			return drive
		}
	}
	return ""
}

// OpenPaths leaves out the base paths on a drive that is being emptied, which takes no new volume.
func OpenPaths(node *v1.Node, bases []string) []string {
	return slices.DeleteFunc(slices.Clone(bases), func(base string) bool { return EvacuatedPathAbove(node, base) != "" })
}
