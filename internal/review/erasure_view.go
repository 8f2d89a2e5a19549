package review

import (
	"time"

	"redrive/internal/inbox"
)

// MaxErasureEvents is the most that one erasure covers.
const MaxErasureEvents = 100_000

// ErasureRequest names a customer by any value that lookup finds.
type ErasureRequest struct {
	Value string `json:"value"`
}

// ErasureConfirmation carries out a previewed erasure.
type ErasureConfirmation struct {
	Reason string `json:"reason"`
	// DismissUnresolved gives up on the unresolved events, which are otherwise kept whole. It needs events.triage.
	DismissUnresolved bool `json:"dismiss_unresolved"`
}

// Erasure is a frozen set of events, and its receipt once they are erased.
type Erasure struct {
	ID         int64           `json:"id,string"`
	CreatedAt  time.Time       `json:"created_at"`
	CreatedBy  string          `json:"created_by"`
	ExpiresAt  *time.Time      `json:"expires_at"` // of a preview
	Total      int             `json:"total"`
	Unresolved int             `json:"unresolved"`
	Events     []ErasureEvent  `json:"events"` // the first 500, the unresolved first
	Receipt    *ErasureReceipt `json:"receipt"`
}

// ErasureEvent is one event of an erasure, as it is now.
type ErasureEvent struct {
	ID         int64       `json:"id,string"`
	Source     string      `json:"source"`
	EventID    string      `json:"event_id"`
	Type       string      `json:"type"`
	State      inbox.State `json:"state"`
	ReceivedAt time.Time   `json:"received_at"`
	HasPayload bool        `json:"has_payload"`
}

// ErasureReceipt is the proof of an erasure.
type ErasureReceipt struct {
	Seq       int64     `json:"seq"` // the audit record that states these figures
	At        time.Time `json:"at"`
	By        string    `json:"by"`
	Reason    string    `json:"reason"`
	Erased    int       `json:"erased"`
	Dismissed int       `json:"dismissed"` // the part of Erased that was unresolved
	Kept      int       `json:"kept"`      // unresolved, and so not erased
}
