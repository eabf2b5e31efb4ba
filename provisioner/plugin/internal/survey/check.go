package survey

import (
	"slices"
	"strings"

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
			rows = append(rows, s.check(node, scan, path))
		}
	}
	return rows
}

func (s *Survey) check(row Check, scan Scan, path string) Check {
	node, disk := scan.Node, scan.Disks[path]
	row.Path, row.Filesystem, row.System, row.FreeBytes, row.Quota = path, disk.Type, disk.System, disk.Free, disk.EnforcesQuota
	var problems []Verdict
	for _, c := range s.ClassesAt(node, path) {
		row.Classes = append(row.Classes, c.Name)
		problems = append(problems, scan.unmounted(c.Class, path)...)
		problems = append(problems, unmet(c, node, path, disk)...)
	}
	if disk.Fault != nil {
		problems = []Verdict{ofFault(disk.Fault)}
	}
	row.Verdict = together(problems)
	switch {
	case row.Problem:
	case disk.Missing:
		row.Detail = path + " is not made yet, so no write was tried; the first volume there makes it"
	case disk.FromAbove:
		row.Detail = "the kubelet does not see " + path + ", so no write was tried"
	}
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
	if c.Quota && !disk.EnforcesQuota {
		problems = append(problems, faulty(string(task.NoQuota), "class %s sets quota: enforce, and the filesystem of %s enforces none", c.Name, path))
	}
	if _, err := volume.Affinity(node, c.NodeAffinityKeys); err != nil {
		problems = append(problems, faulty("NoLabel", "class %s: %v", c.Name, err))
	}
	return problems
}

// unmounted has one verdict if the class passes over the base path until a disk is mounted there.
func (s Scan) unmounted(c *class.Class, path string) []Verdict {
	pool := c.PathsOn(s.Node)
	refusal := c.MountRule(pool).Refusal(path, s.Disks)
	if refusal == nil || !slices.Contains(pool, path) {
		return nil
	}
	return []Verdict{faulty(string(task.Unmounted), `no disk is mounted at %s, which %s; mount it there, or give class %s requireMount: "false"`,
		path, strings.TrimPrefix(refusal.Detail, path+" "), c.Name)}
}
