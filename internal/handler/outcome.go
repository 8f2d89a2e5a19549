// Package handler calls an application's HTTP endpoint or SQL function, and classes how that went.
package handler

import "time"

// Verdict says what is known about a call's effect.
type Verdict int

// The verdicts.
const (
	Applied Verdict = iota + 1
	Failed          // the handler surely did nothing, or said so
	Unknown         // it may have acted
)

// Outcome is how one call ended.
type Outcome struct {
	Verdict Verdict
	// Cause is built from structured parts alone, and is safe for every viewer.
	Cause string
	// Label and Output are the handler's own words, not yet scrubbed: its short
	// name for the error, and whatever else it said.
	Label      string
	Output     []byte
	RetryAfter time.Duration
}
