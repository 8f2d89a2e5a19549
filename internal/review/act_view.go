package review

import (
	"redrive/internal/audit"
	"redrive/internal/config"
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
