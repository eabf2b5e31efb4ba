package names

// Annotations of a PV that a rollback or an undelete writes. docs/reference/format.md describes their values.
const (
	// Exchange asks for other data under the PV's claim, and later says how that ended.
	Exchange = "anynode.io/exchange"
	// KeptRetained marks a kept PV whose policy was Retain before it was kept.
	KeptRetained = "anynode.io/kept-retained"
)

// Reasons of the events of a rollback, and of an undelete where the claim exists.
const (
	ReasonExchangeWaiting = "ExchangeWaiting"
	ReasonExchanged       = "Exchanged"
	ReasonExchangeUndone  = "ExchangeUndone"
)
