package dialect

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// BaseOf returns the configured base path that a PV lies strictly below,
// in a directory that fits the provisioner's naming. The classes are the provisioner's.
func BaseOf(d Dialect, s Settings, classes []*storagev1.StorageClass, pv *v1.PersistentVolume) (string, error) {
	if s.Problem != "" {
		return "", errors.New(s.Problem)
	}
	var own *storagev1.StorageClass
	if i := slices.IndexFunc(classes, func(c *storagev1.StorageClass) bool { return c.Name == pv.Spec.StorageClassName }); i >= 0 {
		own = classes[i]
	}
	bases := cleanBasePaths(slices.Concat(d.basePaths(s, classes), sharedPathsFor(d, s, pv)))
	err := fmt.Errorf("it lies below none of the old provisioner's base paths (%.300s)", strings.Join(bases, ", "))
	// Backwards, so that of two nested base paths the inner one is taken.
	for _, base := range slices.Backward(bases) {
		dir, below := strings.CutPrefix(volume.PathOf(pv), base+"/")
		if !below {
			continue
		}
		if task.CheckDir(dir) == nil && d.fits(dir, pv, own) {
			return base, nil
		}
		err = fmt.Errorf("%q is not what the old provisioner would have named this PV's directory", dir)
	}
	return "", err
}

func cleanBasePaths(all []string) (bases []string) {
	for _, typed := range all {
		if base, err := class.CleanBasePath(strings.TrimSpace(typed)); err == nil {
			bases = append(bases, base)
		}
	}
	slices.Sort(bases)
	return slices.Compact(bases)
}

// sharedPathsFor returns, unchecked, the shared filesystems that the PV may be on. Only Rancher has any, and it ties no PV there to a node.
func sharedPathsFor(d Dialect, s Settings, pv *v1.PersistentVolume) []string {
	if r, isRancher := d.(rancher); isRancher && len(requirementsOf(pv)) == 0 {
		return r.sharedPaths(s)
	}
	return nil
}

// IsShared says whether the PV, which lies in this base path, is on one of the provisioner's shared filesystems.
func IsShared(d Dialect, s Settings, pv *v1.PersistentVolume, base string) bool {
	return slices.Contains(cleanBasePaths(sharedPathsFor(d, s, pv)), base)
}

// CheckPlain says why removing its directory is not, or may not be, what the provisioner did to delete the PV.
func CheckPlain(d Dialect, s Settings, pv *v1.PersistentVolume) error {
	if s.Problem != "" {
		return errors.New(s.Problem)
	}
	return d.checkPlain(s, pv)
}

// NodeOf returns the node with a PV's data. A PV can point
// to it by labels and by name; if these find different nodes, neither is taken.
// The error wraps volume.ErrNoNode if the node is gone.
func NodeOf(d Dialect, pv *v1.PersistentVolume, nodes []*v1.Node) (*v1.Node, error) {
	if !namesOneValue(pv) {
		return nil, errors.New("its node affinity is not of a shape that the old provisioner writes, so its node is not certain")
	}
	name, err := d.nodeName(pv)
	if err != nil {
		return nil, err
	}
	hasAffinity, admits := len(requirementsOf(pv)) > 0, volume.Matcher(pv.Spec.NodeAffinity)
	found := slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
		return node.Name != name && (!hasAffinity || !admits(node))
	})
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		slices.SortFunc(found, func(a, b *v1.Node) int { return strings.Compare(a.Name, b.Name) })
		return nil, fmt.Errorf("it points to both %s and %s, so its node is not certain", found[0].Name, found[1].Name)
	case name != "":
		return nil, fmt.Errorf("it was made on node %s, and %w", name, volume.ErrNoNode)
	case !hasAffinity:
		return nil, errors.New("it has no node affinity, so its node is not certain")
	}
	return nil, volume.ErrNoNode
}

// requirementsOf returns all that a PV's affinity asks of a node.
func requirementsOf(pv *v1.PersistentVolume) []v1.NodeSelectorRequirement {
	var all []v1.NodeSelectorRequirement
	if affinity := pv.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		for _, term := range affinity.Required.NodeSelectorTerms {
			all = slices.Concat(all, term.MatchExpressions, term.MatchFields)
		}
	}
	return all
}

// namesOneValue says whether the affinity, if there is one, leaves no choice.
func namesOneValue(pv *v1.PersistentVolume) bool {
	required := requirementsOf(pv)
	return len(required) == 0 || len(pv.Spec.NodeAffinity.Required.NodeSelectorTerms) == 1 &&
		!slices.ContainsFunc(required, func(r v1.NodeSelectorRequirement) bool {
			return r.Operator != v1.NodeSelectorOpIn || len(r.Values) != 1
		})
}
