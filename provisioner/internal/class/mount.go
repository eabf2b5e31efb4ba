package class

import (
	"errors"
	"slices"
	"strings"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// RequireMount says when a base path must have a disk of its own.
type RequireMount int

// The values of the parameter requireMount.
const (
	// MountIfExpected is auto: when there is a sign that a disk belongs there.
	MountIfExpected RequireMount = iota
	MountAlways
	MountNever
)

// stockPaths are where anynode, and the provisioners that it replaces, put volumes by default.
var stockPaths = []string{
	DefaultPath, "/var/snap/microk8s/common/anynode",
	"/var/snap/microk8s/common/default-storage", "/var/snap/k8s/common/default-storage", "/var/openebs/local",
	"/opt/local-path-provisioner", "/var/local-path-provisioner", "/var/lib/rancher/k3s/storage",
}

// IsStockPath says whether the path may be in use without anybody having chosen it, so that the system disk is to be expected there.
func IsStockPath(base string) bool {
	return slices.Contains(stockPaths, base)
}

func parseRequireMount(value string) (RequireMount, error) {
	switch strings.ToLower(value) {
	case "auto":
		return MountIfExpected, nil
	case "true":
		return MountAlways, nil
	case "false":
		return MountNever, nil
	}
	return MountIfExpected, errors.New(`must be "auto", "true" or "false"`)
}

// MountRule returns the rule for a node on which the class has these base paths.
func (c *Class) MountRule(pool []string) task.MountRule {
	if c.Shared {
		// A helper has a stricter rule for a share, and applies it to every task.
		return task.MountRule{}
	}
	if c.RequireMount != MountIfExpected {
		return task.MountRule{Required: c.RequireMount == MountAlways}
	}
	stock := slices.DeleteFunc(slices.Clone(pool), func(base string) bool { return !IsStockPath(base) })
	return task.MountRule{Auto: &task.AutoMount{Pool: pool, Stock: stock}}
}
