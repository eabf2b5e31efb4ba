package task

// Capabilities returns the Linux capabilities that the helper needs for the task.
func (t Task) Capabilities() []string {
	// A volume's files belong to its users, who may have closed them to root.
	needed := []string{"DAC_OVERRIDE"}
	if t.Scan == nil && t.Resize == nil {
		// To change the mode of another user's directory, or to empty a sticky one.
		needed = append(needed, "FOWNER")
	}
	if t.Create != nil {
		// Without FSETID, chmod drops the setgid bit of another group's directory.
		needed = append(needed, "CHOWN", "FSETID")
	}
	if t.Create != nil && t.Create.Source != nil {
		// A clone keeps file capabilities and device nodes.
		needed = append(needed, "SETFCAP", "MKNOD")
	}
	if t.touchesQuota() {
		needed = append(needed, "SYS_ADMIN")
	}
	return needed
}

func (t Task) touchesQuota() bool {
	return t.Create != nil && t.Create.Quota ||
		t.Resize != nil && t.Resize.Quota ||
		t.Delete != nil && t.Delete.Quota ||
		t.Prune != nil && t.Prune.Quota ||
		t.Scan != nil && t.Scan.Probe
}
