package journal

import "time"

// Progress is how much of a copy is done.
type Progress struct {
	// Done and Total are in bytes. Total is zero while it is not known.
	Done  int64 `json:"done,omitempty"`
	Total int64 `json:"total,omitempty"`
	// Rate is in bytes a second.
	Rate int64 `json:"rate,omitempty"`
}

// Left is how long the rest takes at the present rate, or zero if that is not known.
func (p Progress) Left() time.Duration {
	if p.Rate <= 0 || p.Done >= p.Total {
		return 0
	}
	return time.Duration((p.Total-p.Done+p.Rate-1)/p.Rate) * time.Second
}
