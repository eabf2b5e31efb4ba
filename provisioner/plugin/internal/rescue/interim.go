package rescue

import "regexp"

// interimSuffix is in the records of volumes that an earlier release's rollback made, since that restored into a second claim.
var interimSuffix = regexp.MustCompile(`-rollback-[0-9a-f]{6}$`)

// claimMeant returns the claim that a volume was made for, given the name in its record.
func claimMeant(recorded string) string { return interimSuffix.ReplaceAllString(recorded, "") }
