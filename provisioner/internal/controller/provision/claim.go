package provision

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/clone"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// dataSource is what a claim wants its volume filled from.
type dataSource struct {
	group, kind, name, namespace string
}

// dataSourceOf prefers dataSourceRef, which can say all that dataSource can, and more.
func dataSourceOf(claim *v1.PersistentVolumeClaim) *dataSource {
	if ref := claim.Spec.DataSourceRef; ref != nil {
		return &dataSource{group: ptr.Deref(ref.APIGroup, ""), kind: ref.Kind, name: ref.Name, namespace: ptr.Deref(ref.Namespace, "")}
	}
	if ref := claim.Spec.DataSource; ref != nil {
		return &dataSource{group: ptr.Deref(ref.APIGroup, ""), kind: ref.Kind, name: ref.Name}
	}
	return nil
}

// isPopulators says whether a volume populator, and not a provisioner, must fill the volume.
func (s *dataSource) isPopulators() bool {
	return s != nil && s.group != "" && s.group != snapshot.GroupVersion.Group
}

// checkClaim reports everything that the claim asks for and a directory cannot give.
func checkClaim(claim *v1.PersistentVolumeClaim) error {
	var problems []string
	if ptr.Deref(claim.Spec.VolumeMode, "") == v1.PersistentVolumeBlock {
		problems = append(problems, "volumeMode Block is not supported, since a volume is a directory, so use Filesystem")
	}
	if claim.Spec.Selector != nil {
		problems = append(problems, "a selector is not supported, since it picks among existing PVs, so remove it")
	}
	if name := ptr.Deref(claim.Spec.VolumeAttributesClassName, ""); name != "" {
		problems = append(problems, fmt.Sprintf("volumeAttributesClassName %q is not supported, so remove it", name))
	}
	if err := volume.CheckSize(claim.Spec.Resources.Requests.Storage()); err != nil {
		problems = append(problems, err.Error())
	}
	if source := dataSourceOf(claim); source != nil && clone.SourceName(claim) == "" && snapshot.NamedBy(claim) == "" {
		problems = append(problems, fmt.Sprintf("the data source %s %s/%s is not supported, so name a claim or a VolumeSnapshot of this namespace in dataSource",
			source.kind, source.namespace, source.name))
	}
	if len(problems) == 0 {
		return nil
	}
	return errcode.InvalidClaim.Errorf("the claim cannot be served: %s", strings.Join(problems, "; "))
}
