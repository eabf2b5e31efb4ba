//go:build linux

package ledger

import "cmp"

// Reserved is what the record takes of its filesystem's room for reservations: a volume's size, or what a snapshot holds.
func (r Record) Reserved() int64 { return cmp.Or(max(r.Taken.Holds, 0), r.Bytes) }
