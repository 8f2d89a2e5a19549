package provider

// Rejection is a request that failed verification.
type Rejection struct {
	Reason string // one of the Reason constants
}

func (r *Rejection) Error() string { return r.Reason }

// The reasons for a Rejection: few and fixed, so that they can be counted.
const (
	ReasonMissingSignature   = "missing_signature"
	ReasonMalformedSignature = "malformed_signature"
	ReasonWrongSignature     = "wrong_signature"
	ReasonStaleTimestamp     = "stale_timestamp"
	ReasonFutureTimestamp    = "future_timestamp"
)

var (
	errMissingSignature   = &Rejection{ReasonMissingSignature}
	errMalformedSignature = &Rejection{ReasonMalformedSignature}
	errWrongSignature     = &Rejection{ReasonWrongSignature}
	errStaleTimestamp     = &Rejection{ReasonStaleTimestamp}
	errFutureTimestamp    = &Rejection{ReasonFutureTimestamp}
)

// RejectionHint gives the likely fix for a reason, or "" for one that this package does not give.
func RejectionHint(reason string) string {
	switch reason {
	case ReasonMissingSignature:
		return "The request had no signature header. Check that the sender has a secret set, that the source names the right provider, and that no proxy strips headers."
	case ReasonMalformedSignature:
		return "The signature or its timestamp was not in the provider's format. Check that the source names the right provider."
	case ReasonWrongSignature:
		return "No configured secret matches. Copy this endpoint's current signing secret into the source's secrets, and check that no proxy changes the body. For Twilio, check public_url too."
	case ReasonStaleTimestamp:
		return "The signature is right but too old. Check this server's clock, and whether a proxy holds or repeats requests."
	case ReasonFutureTimestamp:
		return "The signature is right but dated in the future. This server's clock is probably behind."
	}
	return ""
}
