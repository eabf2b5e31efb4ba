package names

// Annotations by which an admin asks for a PV to be moved.
const (
	// MoveTo is a node, or AnyNode.
	MoveTo = "anynode.io/move-to"
	// MoveToPath is one of the class's base paths on that node.
	MoveToPath = "anynode.io/move-to-path"
	// MoveUnmanaged, if "true", lets a move evict pods that nothing would bring back.
	MoveUnmanaged = "anynode.io/move-unmanaged"

	AnyNode = "any"
)

// EvacuateTaint is the key of the taint that has a node's volumes moved away.
const EvacuateTaint = "anynode.io/evacuate"

// Marks that a move leaves on the objects that it works on.
const (
	// Moving is an annotation of a PV, with the id of the move that holds it.
	Moving = "anynode.io/moving"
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
	ReasonCopyRemoved   = "CopyRemoved"
	ReasonNotKept       = "NotKept"
	ReasonCopyLeft      = "CopyLeft"
	ReasonImportWaiting = "ImportWaiting"
	ReasonImported      = "Imported"
)
