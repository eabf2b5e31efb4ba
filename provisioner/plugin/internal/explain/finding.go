package explain

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/workload"
)

// Cause names what a rule recognises. Scripts read it from the JSON, so none may change.
type Cause string

// The causes. docs/reference/plugin.md lists them.
const (
	UntoleratedTaint  Cause = "UntoleratedTaint"
	PassingTaint      Cause = "PassingTaint"
	NoNodeFits        Cause = "NoNodeFits"
	NodeGone          Cause = "NodeGone"
	VolumesOnTwoNodes Cause = "VolumesOnTwoNodes"
	PathNotVisible    Cause = "PathNotVisible"
	NodeDown          Cause = "NodeDown"
	NodeRuledOut      Cause = "NodeRuledOut"
	NoCapacity        Cause = "NoCapacity"
	NotShared         Cause = "NotShared"
	ClaimInUse        Cause = "ClaimInUse"
	MountFailed       Cause = "MountFailed"
	SlowOwnership     Cause = "SlowOwnership"
	SkipsScheduler    Cause = "SkipsScheduler"
	PodFailing        Cause = "PodFailing"

	ClaimTerminating  Cause = "ClaimTerminating"
	VolumeTerminating Cause = "VolumeTerminating"
	ResizeRefused     Cause = "ResizeRefused"
	DiskHung          Cause = "DiskHung"
	VolumeUnavailable Cause = "VolumeUnavailable"
	NotWritable       Cause = "NotWritable"
	OverSize          Cause = "OverSize"
	MoveWaiting       Cause = "MoveWaiting"

	MissingClaim    Cause = "MissingClaim"
	MissingClass    Cause = "MissingClass"
	NoDefaultClass  Cause = "NoDefaultClass"
	InvalidClass    Cause = "InvalidClass"
	VolumeMismatch  Cause = "VolumeMismatch"
	NoVolume        Cause = "NoVolume"
	ClaimNotOwned   Cause = "ClaimNotOwned"
	ClaimRefused    Cause = "ClaimRefused"
	NoDeleter       Cause = "NoDeleter"
	NoProvisioner   Cause = "NoProvisioner"
	SettingsRefused Cause = "SettingsRefused"

	SourceGone          Cause = "SourceGone"
	SnapshotWaiting     Cause = "SnapshotWaiting"
	SnapshotTerminating Cause = "SnapshotTerminating"
	InvalidSnapshot     Cause = "InvalidSnapshot"
	NoSnapshotSupport   Cause = "NoSnapshotSupport"

	ControllerDown    Cause = "ControllerDown"
	LeaseDenied       Cause = "LeaseDenied"
	NoRoom            Cause = "NoRoom"
	NoDiskForSibling  Cause = "NoDiskForSibling"
	DiskNotMounted    Cause = "DiskNotMounted"
	HelperRefused     Cause = "HelperRefused"
	HelperImage       Cause = "HelperImage"
	HelperCannotStart Cause = "HelperCannotStart"
	Refused           Cause = "Refused"
	Unknown           Cause = "Unknown"

	NoPodYet   Cause = "NoPodYet"
	InProgress Cause = "InProgress"
	NotChecked Cause = "NotChecked"
	NotStuck   Cause = "NotStuck"
)

// Finding is one cause, and all that it holds up.
type Finding struct {
	Cause Cause `json:"cause"`
	// Problem is false for a wait that is normal.
	Problem bool `json:"problem"`
	// Summary names no pod or claim: findings with equal summaries are made one.
	Summary string           `json:"summary"`
	Affects []kubectl.Target `json:"affects"`
	Nodes   []string         `json:"nodes,omitempty"`
	Details []string         `json:"details,omitempty"`
	Fix     []Step           `json:"fix,omitempty"`

	// apart prevents findings with equal summaries from being merged, where the summary does not pin the cause down.
	apart string
	// need is turned into the fix's first steps once all findings are known, since one patch of a template may serve several.
	need  *workload.Need
	steps []kubectl.Step
}

// Step is a step of a fix, as it is printed.
type Step struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

func problem(cause Cause, format string, args ...any) Finding {
	return Finding{Cause: cause, Problem: true, Summary: fmt.Sprintf(format, args...)}
}

func normal(cause Cause, format string, args ...any) Finding {
	return Finding{Cause: cause, Summary: fmt.Sprintf(format, args...)}
}

func (f Finding) detail(format string, args ...any) Finding {
	f.Details = append(f.Details, fmt.Sprintf(format, args...))
	return f
}

func (f Finding) on(nodes ...*v1.Node) Finding {
	f.Nodes = nodeNames(nodes)
	return f
}

func (f Finding) fix(steps ...kubectl.Step) Finding {
	f.steps = append(f.steps, steps...)
	return f
}

func one(f Finding) []Finding { return []Finding{f} }

func affecting(findings []Finding, targets ...kubectl.Target) []Finding {
	for i := range findings {
		findings[i].Affects = append(findings[i].Affects, targets...)
	}
	return findings
}

func podTarget(pod *v1.Pod) kubectl.Target {
	return kubectl.Target{Kind: Pod, Namespace: pod.Namespace, Name: pod.Name}
}

func claimTarget(claim *v1.PersistentVolumeClaim) kubectl.Target {
	return kubectl.Target{Kind: Claim, Namespace: claim.Namespace, Name: claim.Name}
}

func volumeTarget(pv *v1.PersistentVolume) kubectl.Target {
	return kubectl.Target{Kind: Volume, Name: pv.Name}
}
