package task

// Rename gives a directory the name of another volume. Records are named by PV and a claim cannot
// change its PV, so this is how a claim gets other data. The directory keeps its path, and no file in it is touched.
//
// The directory must be a fenced volume or a finished copy of this attempt. It ends in its place, with a fenced record
// of the new name: once a PV points there, an Unfence makes it a plain volume. If the attempt has another directory
// of that name on the base path, that one is set aside for its own Rename, so two can trade names in either order.
type Rename struct {
	Held
	To string `json:"to"`
	// Claim replaces the one in the record.
	Claim Claim `json:"claim"`
	// Bytes is the size of a replaced provisioner's volume, which becomes anynode's own.
	Bytes int64 `json:"bytes,omitempty"`
	// Trial changes nothing. It fails unless the directory is there and no other has the name. It needs no fence.
	Trial bool `json:"trial,omitempty"`
}
