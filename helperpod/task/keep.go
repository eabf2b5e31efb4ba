package task

// Privileges are what some files take to be copied. A receiver listens on the network,
// so it gets one only after it has met such a file, and has failed with Unprivileged.
type Privileges uint8

// Records store these values.
const (
	// SetAttributes is for the extended attributes trusted.* and security.*.
	SetAttributes Privileges = 1 << iota
	// SetFlags is for the immutable and append-only flags.
	SetFlags

	AllPrivileges = SetAttributes | SetFlags
)

func (p Privileges) capabilities() (capabilities []string) {
	if p&SetAttributes != 0 {
		capabilities = append(capabilities, "SYS_ADMIN")
	}
	if p&SetFlags != 0 {
		capabilities = append(capabilities, "LINUX_IMMUTABLE")
	}
	return capabilities
}

// The causes of faults that come from what a volume's files carry.
const (
	// Unprivileged: the receiver must be started again, with the Privileges that the fault Needs.
	Unprivileged Cause = "Unprivileged"
	// CannotKeep: the target's filesystem cannot hold an extended attribute, or as many names of a file.
	CannotKeep Cause = "CannotKeep"
	// Changed: a copy is not as its Final pass left it.
	Changed Cause = "Changed"
)
