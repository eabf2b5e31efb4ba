package survey

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Check is the trial of one base path, or of a node where none was tried.
type Check struct {
	Node       string   `json:"node"`
	Taints     []string `json:"taints"`
	Path       string   `json:"path,omitempty"`
	Classes    []string `json:"classes,omitempty"`
	Filesystem string   `json:"filesystem,omitempty"`
	System     bool     `json:"system"`
	FreeBytes  int64    `json:"freeBytes"`
	Quota      bool     `json:"quota"`
	Verdict
}

// Checks judges what scans with Probe found, by what each class asks of its base paths.
func (s *Survey) Checks(scans []Scan) []Check {
	rows := []Check{}
	for _, scan := range scans {
		node := Check{Node: scan.Node.Name, Taints: []string{}, Verdict: skipped("no class has a base path here")}
		for _, taint := range scan.Node.Spec.Taints {
			node.Taints = append(node.Taints, taint.ToString())
		}
		if scan.Err != nil {
			node.Verdict = scan.failure()
		}
		if len(scan.Disks) == 0 {
			rows = append(rows, node)
		}
		for _, path := range scan.paths() {
			rows = append(rows, s.check(node, scan.Node, path, scan.Disks[path]))
		}
	}
	return rows
}

func (s *Survey) check(row Check, node *v1.Node, path string, disk task.Disk) Check {
	row.Path, row.Filesystem, row.System, row.FreeBytes, row.Quota = path, disk.Type, disk.System, disk.Free, disk.EnforcesQuota
	var problems []Verdict
	for _, c := range s.ClassesAt(node, path) {
		row.Classes = append(row.Classes, c.Name)
		problems = append(problems, unmet(c, node, path, disk)...)
	}
	if disk.Fault != nil {
		problems = []Verdict{ofFault(disk.Fault)}
	}
	row.Verdict = together(problems)
	return row
}

// ClassesAt returns the StorageClasses that make volumes at a node's base path.
func (s *Survey) ClassesAt(node *v1.Node, path string) []Class {
	return slices.DeleteFunc(slices.Clone(s.Classes), func(c Class) bool {
		return c.Object == nil || !nodefit.InTopology(node, c.Object.AllowedTopologies) || !slices.Contains(c.PathsOn(node), path)
	})
}

func unmet(c Class, node *v1.Node, path string, disk task.Disk) []Verdict {
	var problems []Verdict
	if isUnmounted(c.Class, disk) {
		problems = append(problems, notMounted(c.Class, path))
	}
	if c.Quota && !disk.EnforcesQuota {
		problems = append(problems, faulty(string(task.NoQuota), "class %s sets quota: enforce, and the filesystem of %s enforces none", c.Name, path))
	}
	if _, err := volume.Affinity(node, c.NodeAffinityKeys); err != nil {
		problems = append(problems, faulty("NoLabel", "class %s: %v", c.Name, err))
	}
	return problems
}

// isUnmounted says whether the class requires a mount that the base path lacks.
func isUnmounted(c *class.Class, disk task.Disk) bool {
	return c.RequireMount && disk.WhyNotAMount() != ""
}

func notMounted(c *class.Class, path string) Verdict {
	return faulty(string(task.Unmounted), "class %s sets requireMount, and no disk is mounted at %s; mount it there", c.Name, path)
}
