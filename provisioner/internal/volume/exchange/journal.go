package exchange

// JournalKind is the kind of the journals of rollbacks and undeletes.
const JournalKind = "exchange"

// Summary is the part of such a journal that the plugin reads.
type Summary struct {
	Request Request `json:"request"`
	// Reason says why the job was undone.
	Reason string `json:"reason,omitempty"`
}

// Command is "rollback" or "undelete".
func (s Summary) Command() string {
	if s.Request.IsRollback() {
		return "rollback"
	}
	return "undelete"
}
