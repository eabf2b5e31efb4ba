package names

// Annotations by which an admin asks for a PV to be moved.
const (
	// MoveTo is a node, or AnyNode.
	MoveTo = "anynode.io/move-to"
	// MoveToPath is one of the class's base paths on that node.
	MoveToPath = "anynode.io/move-to-path"
	// MoveUnmanaged, if "true", lets a move evict pods that nothing would bring back.
	MoveUnmanaged = "anynode.io/move-unmanaged"
	// MoveAgain has the id of a move that has found no node, and is to start afresh.
	MoveAgain = "anynode.io/move-again"
	// MoveMaxPause is the longest that the PV's move may keep its pods stopped.
	MoveMaxPause = "anynode.io/move-max-pause"
	// MoveBack is the id of a move whose old copy the PV is to return to.
	MoveBack = "anynode.io/move-back"

	AnyNode = "any"
)

// EvacuateTaint is the key of the taint that has a node's volumes moved away.
const EvacuateTaint = "anynode.io/evacuate"

// Annotations of a node that is being emptied.
const (
	// EvacuateTo is the node that an evacuation moves the volumes to. Without it, any that suits is taken.
	EvacuateTo = "anynode.io/evacuate-to"
	// EvacuatePaths lists the drives that take no new volume, with commas between them.
	EvacuatePaths = "anynode.io/evacuate-paths"
	// Cordoned says that an evacuation set the node's cordon, so that cancelling it may lift that.
	Cordoned = "anynode.io/cordoned"
)

// Annotations in which the controller records what pods have shown about a PV's claim.
const (
	// UsedWith lists the other claims that a pod has used together with it, with commas between them.
	UsedWith = "anynode.io/used-with"
	// PodPlacement has the node selector, node affinity and tolerations of the last pod that an operator made for it.
	PodPlacement = "anynode.io/pod-placement"
)

// Marks that a move leaves on the objects that it works on.
const (
	// Moving is an annotation of a PV, with the id of the move that holds it.
	Moving = "anynode.io/moving"
	// MovedBy is an annotation of a PV, with the id of the move that put its data where it is.
	MovedBy = "anynode.io/moved-by"
	// MoveFailed is an annotation of a PV, with the reason why an evacuation does not try to move it again.
	MoveFailed = "anynode.io/move-failed"
	// Parked is the node label that a parked PV asks for. No node has it.
	Parked = "anynode.io/parked"
	// Swapped is an annotation of a claim. Changing it has Kubernetes look at the claim's new PV at once.
	Swapped = "anynode.io/swapped-at"
)

// JournalLabel marks a ConfigMap as a long job's journal. Its value is the kind of job.
const JournalLabel = "anynode.io/journal"

// Reasons of the events of moves and imports.
const (
	ReasonMoveStarted   = "MoveStarted"
	ReasonMoveWaiting   = "MoveWaiting"
	ReasonMoveStopsPods = "MoveStopsPods"
	ReasonMoved         = "Moved"
	ReasonMoveUndone    = "MoveUndone"
	ReasonMoveIgnored   = "MoveIgnored"
	ReasonMoveGoesBack  = "MoveGoesBack"
	ReasonCopyRemoved   = "CopyRemoved"
	ReasonNotKept       = "NotKept"
	ReasonCopyLeft      = "CopyLeft"
	ReasonImportWaiting = "ImportWaiting"
	ReasonImported      = "Imported"
)
