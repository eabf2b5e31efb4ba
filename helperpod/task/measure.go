package task

import "time"

// Measure counts what volumes hold. It changes nothing.
type Measure struct {
	// Volumes may include other provisioners', which have no disk id.
	Volumes []Location `json:"volumes"`
	// Budget is how long the walks may take together. A quota's counters need no walk.
	Budget time.Duration `json:"budget"`
}

// Usage is what a Measure found of one volume.
type Usage struct {
	Volume string `json:"volume"`
	// Fault is set if the volume's directory could not be opened.
	Fault *Fault `json:"fault,omitempty"`
	// Unlimited says why the volume's quota does not hold, if it should have one.
	Unlimited string `json:"unlimited,omitempty"`
	// Counted says that the figures are there. A walk that was cut short gives none.
	Counted bool  `json:"counted,omitempty"`
	Bytes   int64 `json:"bytes,omitempty"`
	// Inodes is nil for a volume with a quota on btrfs, which counts none.
	Inodes *int64 `json:"inodes,omitempty"`
}
