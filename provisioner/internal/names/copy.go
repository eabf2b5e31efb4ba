package names

// Marks of the helpers that copy a volume. They outlive the controller that started them.
const (
	// ByJob is their value of HelperLabel.
	ByJob = "job"
	// JobLabel has the id of their job.
	JobLabel = "anynode.io/job"
	// CopyOf is an annotation with the name of the volume that they fill.
	CopyOf = "anynode.io/copy-of"
)

// ReasonWaitingForHelper is that of an event on a claim or a PV whose helper takes its time, with no sign of trouble.
const ReasonWaitingForHelper = "WaitingForHelper"

// ReasonCopying is that of an event on a claim that is filled from a source.
const ReasonCopying = "Copying"
