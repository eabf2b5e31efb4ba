package task

// Assign writes into a volume's record that it now belongs to another claim.
type Assign struct {
	Location
	Claim Claim `json:"claim"`
	// Siblings is as in a Create.
	Siblings string `json:"siblings,omitempty"`
}
