package review

import (
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/inbox"
)

// The limits of what people type, in characters.
const (
	MaxReason   = 1000
	MaxNote     = 4000
	MaxAssignee = 200
	MaxTicket   = 1000
)

// The actions that triage adds to the audit trail.
const (
	AuditNote     audit.Action = "note"
	AuditEscalate audit.Action = "escalate"
	AuditTriage   audit.Action = "triage"
)

// ActionRequest asks for one action on one event.
type ActionRequest struct {
	Reason string `json:"reason"`
	Force  bool   `json:"force"` // replay or refetch although the operation was applied

	// What a confirmation page showed. Each is optional; the action is refused if one no longer holds.
	Revision    *int32             `json:"revision"`
	Route       string             `json:"route"`
	SideEffects config.SideEffects `json:"side_effects"`
}

// ActionResult says what was done or queued.
type ActionResult struct {
	Event               int64              `json:"id,string"`
	Action              audit.Action       `json:"action"`
	Seq                 int64              `json:"seq"` // its audit record
	Route               string             `json:"route"`
	SideEffects         config.SideEffects `json:"side_effects"`
	ExternalSideEffects bool               `json:"external_side_effects"`
}

// Revealed is a payload as it was received. It must be neither cached nor rendered as HTML.
type Revealed struct {
	EventID     string
	ContentType string // as the sender declared it
	Body        []byte
}

// NoteRequest adds a note to an event or a cause.
type NoteRequest struct {
	Text string `json:"text"`
}

// EscalateRequest says that a customer is waiting for an event.
type EscalateRequest struct {
	Text   string `json:"text"`   // optional
	Ticket string `json:"ticket"` // optional; an http or https link
}

// Escalated says who now has the escalation.
type Escalated struct {
	Seq   int64  `json:"seq"`
	Owner string `json:"owner"`
}

// CauseStatus is how far people have come with a cause.
type CauseStatus string

// The statuses of a cause. Only the return of a resolved error sets CauseReopened.
const (
	CauseOpen          CauseStatus = "open"
	CauseInvestigating CauseStatus = "investigating"
	CauseResolved      CauseStatus = "resolved"
	CauseReopened      CauseStatus = "reopened"
)

// TriageRequest changes a cause. A nil field is left as it is; an empty assignee is nobody.
type TriageRequest struct {
	Assignee *string      `json:"assignee"`
	Status   *CauseStatus `json:"status"`
}

// ReconcileRequest asks for a check of a source against its provider.
type ReconcileRequest struct {
	Reason string     `json:"reason"`
	Since  *time.Time `json:"since"`   // going back needs a finished dry run with the same time
	DryRun bool       `json:"dry_run"` // only count what is missing
}

// ReconcileRequested identifies a request that a worker will pick up.
type ReconcileRequested struct {
	Seq    int64      `json:"seq"`
	Source string     `json:"source"`
	Since  *time.Time `json:"since"`
	DryRun bool       `json:"dry_run"`
}

// ReconcileState is how far a worker has come with a request.
type ReconcileState string

// The states of a request.
const (
	ReconcileQueued   ReconcileState = "queued"
	ReconcileRunning  ReconcileState = "running"
	ReconcileFinished ReconcileState = "finished"
	ReconcileFailed   ReconcileState = "failed"
)

// ReconcileRun is a request and what has become of it.
type ReconcileRun struct {
	ReconcileRequested
	By      string         `json:"by"`
	At      time.Time      `json:"at"`
	State   ReconcileState `json:"state"`
	Listed  int64          `json:"listed"`
	Missing int64          `json:"missing"` // taken in, unless it is a dry run
	Note    string         `json:"note"`    // what it could not cover
	Problem string         `json:"problem"`
}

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
