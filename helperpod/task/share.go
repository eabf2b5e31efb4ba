package task

// The causes of faults that only a shared filesystem has.
const (
	// NoShare: the node does not have the share at the base path. That says nothing about its volumes, since another node may have it.
	NoShare Cause = "NoShare"
	// BadShare: the share is there, and is exported or mounted in a way that helpers cannot work with.
	BadShare Cause = "BadShare"
)
