package explain

import (
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

// refusal is a cause that only the controller or a helper can see, and that an event tells of.
type refusal struct {
	cause   Cause
	summary string
	// fix is nil where the event's own remedy is all that there is to say.
	fix func(w *world, message string) kubectl.Step
}

var (
	notMounted = refusal{DiskNotMounted, "The disk that belongs at the base path is not mounted there.",
		lookAt("check", "Mount the disk on the node; anynode keeps trying. Then confirm with:")}
	cannotStart = refusal{HelperCannotStart, "anynode's helper pod cannot start on the node.",
		lookAt("check", "Check the node's kubelet, container runtime and free pod slots. Then confirm with:")}
)

var refusals = map[errcode.Code]refusal{
	errcode.Code(task.NoRoom): {NoRoom, "No disk on the node has room for the volume.",
		lookAt("disks", "Free some space, add a disk to the class, or ask for less. This shows what is free and reserved:")},
	errcode.Code(task.HoldsSibling): {NoDiskForSibling, "Each disk on the node already holds a sibling claim, and the class sets spread: required.",
		lookAt("disks", "Add a disk to the class, or use a class with spread: preferred. This shows the disks:")},
	errcode.Code(task.Unmounted):  notMounted,
	errcode.Code(task.SystemDisk): notMounted,
	errcode.Code(task.OtherDisk): {DiskNotMounted, "The base path has another disk than the one that belongs there.",
		lookAt("disks", "Mount the right disk there. If it was replaced, the PV of a deleted claim goes by itself. This says if it is mounted elsewhere:")},
	errcode.Code(task.NoShare): {DiskNotMounted, "The class is shared, and the node does not have the share mounted.",
		lookAt("check", "Mount the share on the node, or leave the node out of the class's allowedTopologies. Then confirm with:")},
	errcode.Code(task.BadShare):    {Refused, "The share is exported or mounted in a way that anynode cannot work with.", nil},
	errcode.Code(task.Hung):        {DiskHung, "A disk of the node does not answer.", lookAt("disks", thaw)},
	errcode.Code(task.DiskError):   {Refused, "A disk of the node fails, or is read-only.", lookAt("disks", "Read the node's kernel log. This shows each disk's fault:")},
	errcode.Code(task.NoQuota):     {Refused, "The class asks for a quota, and the disk enforces none.", lookAt("check", "This shows which disks enforce quotas:")},
	errcode.Code(task.Occupied):    {Refused, "The path of the volume's directory is taken.", nil},
	errcode.Code(task.NoRecord):    {Refused, "The disk's record does not match the volume's directory.", nil},
	errcode.Code(task.MountInside): {Refused, "A filesystem is mounted inside the volume.", nil},
	errcode.Code(task.Unreachable): {Refused, "The two helpers of the copy cannot reach each other.", nil},

	errcode.HelperRefused: {HelperRefused, "The API server refuses anynode's helper pod.", admitHelper},
	errcode.HelperImage: {HelperImage, "The node cannot get the image of anynode's helper pod.",
		lookAt("check", "Load the image onto the node, or correct the chart's image and imagePullSecrets. Then confirm with:")},
	errcode.HelperRejected: cannotStart,
	errcode.HelperStart:    cannotStart,
	errcode.HelperSlow:     cannotStart,
	errcode.NoAnswer: {HelperCannotStart, "anynode's helper pod did not start in time, or ended without an answer.",
		lookAt("check", "Check the node's kubelet, and whether something evicts or kills the helper. Then confirm with:")},

	errcode.InvalidClass:     {InvalidClass, "anynode cannot serve the claim's class with its present settings.", nil},
	errcode.InvalidClaim:     {Refused, "The claim asks for something that a directory cannot give.", nil},
	errcode.InvalidDirectory: {Refused, "The class's pathPattern gives the claim no usable directory.", nil},
	errcode.CloneSource:      {Refused, "The claim's data source cannot be copied.", nil},
	errcode.PVNotSaved:       {Refused, "The volume is made, and the API server does not accept its PV.", nil},
	errcode.NoNode:           {Refused, "None of the class's nodes can take the volume.", nil},
	errcode.WrongNode:        {Refused, "The volume may not be made on the node that was chosen for it.", nil},
	errcode.NodeLabel:        {Refused, "The label that ties a volume to its node is missing, or is on two nodes.", nil},
	errcode.NodeDown:         {Refused, "The node is down, so anynode cannot work there.", nil},
	errcode.NodeGone:         {Refused, "The volume's node is gone.", nil},
	errcode.ForbiddenTaint:   {Refused, "The node has a taint that anynode was told not to tolerate.", nil},
	errcode.APIError:         {Refused, "The API server refuses one of anynode's requests.", nil},
	errcode.StillClaimed:     {Refused, "The released volume is kept, since a claim still names it.", nil},
	errcode.StillWanted:      {Refused, "The released volume is kept, since a snapshot or a clone of it is yet to be made.", nil},
	errcode.SharedDirectory:  {Refused, "The released volume is kept, since another PV uses its directory.", nil},
	errcode.Restored:         {Refused, "The released volume is kept, since its PV looks restored from a backup.", nil},
	errcode.UnreadablePV:     {Refused, "anynode cannot read the PV's annotations.", nil},
	errcode.ForeignVolume:    {Refused, "Another provisioner made the volume, and anynode may not change it.", nil},
}

var nodeInMessage = regexp.MustCompile(`[Oo]n node ([a-z0-9][a-z0-9.-]*):`)

func nodesIn(message string) []string {
	if match := nodeInMessage.FindStringSubmatch(message); match != nil {
		return match[1:]
	}
	return nil
}

func lookAt(command, text string) func(*world, string) kubectl.Step {
	return func(_ *world, message string) kubectl.Step {
		return kubectl.Run(text, "anynode", command).For(nodesIn(message)...)
	}
}

func admitHelper(w *world, message string) kubectl.Step {
	if w.Install.Deployment == nil || !strings.Contains(message, "violates PodSecurity") {
		return kubectl.Say("Exempt anynode's namespace from the policy or quota that the message names.")
	}
	return kubectl.Run("Helpers mount host paths, so let anynode's namespace run such pods:",
		"label", "--overwrite", "namespace", w.Install.Deployment.Namespace, "pod-security.kubernetes.io/enforce=privileged")
}

// recognize returns each cause in the controller's message: a node's disks can fail in different ways.
func (w *world) recognize(message string) []Finding {
	if message == "" {
		return nil
	}
	codes, message := errcode.Read(message)
	var found []Finding
	for _, code := range codes {
		f := w.refusedFor(code, message)
		if code == errcode.HelperAtWork {
			f = normal(InProgress, "A helper is at work on the volume. A large clone or delete takes time.")
		}
		f.Nodes = nodesIn(message)
		found = append(found, f)
	}
	return found
}

// refusedFor quotes the message. For a code that it does not know, that is the headline.
func (w *world) refusedFor(code errcode.Code, message string) Finding {
	r, known := refusals[code]
	if !known {
		return problem(Refused, "anynode reports: %s", message)
	}
	f := problem(r.cause, "%s", r.summary).detail("%s", message)
	if r.fix != nil {
		f = f.fix(r.fix(w, message))
	}
	return f
}

func provisioningFailed(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	// A rescheduled claim is not due for a moment, but its pod still waits.
	if !w.isOurs(claim) || !w.isDue(claim) && len(w.waiting[keyOf(claim)]) == 0 {
		return nil
	}
	return w.recognize(w.latest(claim, names.ReasonProvisioningFailed))
}
