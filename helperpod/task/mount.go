package task

import (
	"fmt"
	"slices"
)

// NodeEtc has the node's fstab. A file cannot be mounted alone, since the runtime would make it where it is missing.
var NodeEtc = Mount{Host: "/etc", Path: "/node/etc"}

// Medium is the kind of storage that a base path is on.
type Medium string

// The media, from the most lasting to the least.
const (
	OnOwnDisk    Medium = "a disk of its own"
	OnSystemDisk Medium = "the system disk"
	InRAM        Medium = "RAM"
)

// isStepDownTo is false if the medium is not known.
func (m Medium) isStepDownTo(other Medium) bool {
	order := []Medium{OnOwnDisk, OnSystemDisk, InRAM}
	return m != "" && slices.Index(order, other) > slices.Index(order, m)
}

// Medium is empty for a disk whose figures are missing.
func (d Disk) Medium() Medium {
	switch {
	case d.Device == "":
		return ""
	case d.InMemory():
		return InRAM
	case d.System:
		return OnSystemDisk
	}
	return OnOwnDisk
}

// IsMounted says whether somebody has given the base path a filesystem of its own.
func (d Disk) IsMounted() bool {
	return d.Medium() != "" && d.WhyNotAMount() == ""
}

// Sighting says that a base path has been seen with a filesystem of its own.
type Sighting struct {
	// Node is empty for the helper's own node.
	Node string `json:"node,omitempty"`
	// UnlessRoot is set if only a PV tells of it. That filesystem may hold the kubelet's directory,
	// and so be the system disk. It is no sign where the path has this same place in its filesystem.
	UnlessRoot string `json:"unlessRoot,omitempty"`
}

// AutoMount passes over a base path when there is a sign that its disk is missing.
type AutoMount struct {
	// Pool are all the class's base paths on the node.
	Pool []string `json:"pool,omitempty"`
	// Stock are those of them that a provisioner uses by default. A disk at another path says nothing about them.
	Stock []string `json:"stock,omitempty"`
}

// MountRule says where a volume must not go. The zero value allows every base path.
type MountRule struct {
	Required bool
	Auto     *AutoMount
	// Leaves is what holds the original, if that is removed once it has been copied.
	Leaves Medium
}

// MountRule returns the rule that the volume is placed by.
func (c *Create) MountRule() MountRule {
	rule := MountRule{Required: c.RequireMount, Auto: c.AutoMount}
	if c.Reserve != nil {
		rule.Leaves = c.Reserve.Leaves
	}
	return rule
}

// Refusal says why the base path may not be used, or is nil. The disks are those of its node, by path.
func (r MountRule) Refusal(base string, disks map[string]Disk) *Fault {
	if why := r.whyNot(base, disks); why != "" {
		return &Fault{Cause: SystemDisk, Base: base, Detail: base + " " + why}
	}
	return nil
}

func (r MountRule) whyNot(base string, disks map[string]Disk) string {
	if !r.Required && r.Auto == nil {
		return ""
	}
	disk := disks[base]
	if why := disk.WhyNotAMount(); why != "" {
		if r.Required || disk.InMemory() {
			return why
		}
		if sign := r.Auto.signOfMissingDisk(base, disks); sign != "" {
			return why + ", though " + sign
		}
	}
	if r.Leaves.isStepDownTo(disk.Medium()) {
		return fmt.Sprintf("would take the data from %s to %s", r.Leaves, disk.Medium())
	}
	return ""
}

// signOfMissingDisk is for a base path on the system disk. One that has a ledger there has been accepted before.
func (a *AutoMount) signOfMissingDisk(base string, disks map[string]Disk) string {
	switch disk := disks[base]; {
	case disk.ID != "":
		return ""
	case disk.Expected != "":
		return disk.Expected
	case slices.Contains(a.Stock, base):
		return ""
	}
	for _, other := range a.Pool {
		if disks[other].IsMounted() {
			return other + ", in the same pool, is a disk of its own"
		}
	}
	return ""
}

// NeedsFstab says whether the helper must be given NodeEtc: for a trial of the base paths, or to trust one that no PV has a disk id for.
func (r Request) NeedsFstab() bool {
	return slices.ContainsFunc(r.Tasks, func(t Task) bool {
		if t.Scan != nil {
			return t.Scan.Probe
		}
		return slices.ContainsFunc(r.Bases, func(b Base) bool { return len(b.Known) == 0 && slices.Contains(t.basesJudgedBySigns(), b.Path) })
	})
}

// basesJudgedBySigns are those that a new volume may go to, and that of a replaced provisioner's volume.
func (t Task) basesJudgedBySigns() []string {
	held := t.Fence
	if t.Estimate != nil {
		held = t.Estimate.Volume
	}
	switch {
	case t.Create != nil && t.Create.AutoMount != nil:
		return t.Create.Bases
	case t.DeleteForeign != nil:
		return []string{t.DeleteForeign.Base}
	case held != nil && held.Foreign:
		return []string{held.Base}
	}
	return nil
}
