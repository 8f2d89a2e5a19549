package review

import (
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
)

// The limits of a batch.
const (
	MaxBatchEvents = 2_000_000
	MaxBatchTicked = 10_000
	MaxBatchTerms  = 50_000
	MaxBatchList   = 4 << 20 // bytes
	MinBatchRate   = 0.01
	MaxBatchRate   = 1_000_000
	// TrialSize is how many events a batch tries before it asks whether to go on.
	TrialSize = 10
	// HaltAfter is how many failures in a row halt a batch.
	HaltAfter = 10
	// PreviewLifetime is how long a previewed batch or erasure can be confirmed.
	PreviewLifetime = time.Hour
)

// BatchRequest chooses the events of a batch: those that match the filter and, if any are named, are among them.
type BatchRequest struct {
	Action         audit.Action `json:"action"` // replay, refetch, dismiss or mark_done
	Filter         Filter       `json:"filter"`
	Events         []string     `json:"events,omitzero"`             // ticked rows, by Redrive's id; if empty but not nil, an error
	List           string       `json:"list"`                        // pasted event ids, object ids or operation keys
	UnknownOf      int64        `json:"unknown_of,string,omitempty"` // the list names only events that this batch left out as unknown
	IncludeUnknown bool         `json:"include_unknown"`
}

// BatchStart starts a previewed batch or resumes a halted one.
type BatchStart struct {
	Reason   string  `json:"reason"`
	Rate     float64 `json:"rate"`      // events a second; 0 follows the pace of the handler
	TryFirst bool    `json:"try_first"` // halt after TrialSize events
}

// BatchState is where a batch is in its life.
type BatchState string

// The states of a batch.
const (
	BatchPreview   BatchState = "preview"
	BatchRunning   BatchState = "running"
	BatchHalted    BatchState = "halted"
	BatchCancelled BatchState = "cancelled"
	BatchFinished  BatchState = "finished"
)

// BatchHalt is why a batch halted.
type BatchHalt string

// The reasons for a halt.
const (
	HaltByPerson   BatchHalt = "person"
	HaltOnTrial    BatchHalt = "trial"
	HaltOnFailures BatchHalt = "failures"
	HaltOnAccess   BatchHalt = "access"
)

// Batch is a frozen set of single actions and how far it has come.
type Batch struct {
	ID             int64         `json:"id,string"`
	Action         audit.Action  `json:"action"`
	State          BatchState    `json:"state"`
	Description    Sentence      `json:"description"` // which events
	IncludeUnknown bool          `json:"include_unknown"`
	Sources        []string      `json:"sources"`
	Risks          []RiskShare   `json:"risks"` // the gravest first
	NotFound       BatchNotFound `json:"not_found"`

	CreatedAt time.Time  `json:"created_at"`
	CreatedBy string     `json:"created_by"`
	ExpiresAt *time.Time `json:"expires_at"` // of a preview
	StartedAt *time.Time `json:"started_at"`
	StartedBy string     `json:"started_by"`
	EndedAt   *time.Time `json:"ended_at"`
	Reason    string     `json:"reason"`
	Rate      float64    `json:"rate"`
	TryFirst  bool       `json:"try_first"`

	BatchCounts
	Pace       float64     `json:"pace"` // events a second, lately
	Halt       BatchHalt   `json:"halt,omitempty"`
	HaltReason string      `json:"halt_reason,omitempty"`
	WaitingFor []string    `json:"waiting_for"`              // sentences
	Untried    []string    `json:"untried_routes,omitempty"` // that a successful trial did not reach; not in lists
	Skips      []BatchSkip `json:"skips"`                    // the commonest first

	// MissingPermission is what the viewer lacks to start the batch, if anything.
	MissingPermission config.Permission `json:"missing_permission,omitempty"`
	CanStop           bool              `json:"can_stop"` // the viewer may halt or cancel it
}

// BatchCounts is a batch's progress. Total is the sum of Remaining, Outstanding, Succeeded, Failed and Skipped.
type BatchCounts struct {
	Total       int `json:"total"`
	LeftOut     int `json:"left_out"`    // matched, but not part of Total
	Remaining   int `json:"remaining"`   // not asked for yet
	Outstanding int `json:"outstanding"` // asked for, not tried yet
	Held        int `json:"held"`        // the part of Outstanding that waits for other events
	Succeeded   int `json:"succeeded"`
	Failed      int `json:"failed"` // on the first attempt; the route's retries go on
	Skipped     int `json:"skipped"`
}

// BatchNotFound reports pasted terms that matched no event.
type BatchNotFound struct {
	Count int      `json:"count"`
	Terms []string `json:"terms"` // the first hundred, scrubbed, and only for whoever pasted them
}

// BatchSkip counts the events that were skipped for one reason.
type BatchSkip struct {
	Why   string `json:"why"`
	Count int    `json:"count"`
}

// Risk is what running an event again could do. An event has the first that fits.
type Risk string

// The risks.
const (
	RiskPayloadGone    Risk = "payload_gone" // cannot run; left out of replays and refetches
	RiskNoRefetch      Risk = "no_refetch"   // its route cannot be refetched; left out of refetches
	RiskUnknown        Risk = "unknown"      // may have taken effect; left out unless asked for
	RiskAlreadyApplied Risk = "already_applied"
	RiskStale          Risk = "stale" // a newer event of its object has been applied
	RiskExternal       Risk = "external"
	RiskIdempotent     Risk = "idempotent"
	RiskLocal          Risk = "local"
	RiskNoRoute        Risk = "no_route" // no route takes its type
)

// RiskShare counts a batch's events of one risk on one route.
type RiskShare struct {
	Risk        Risk               `json:"risk"`
	Source      string             `json:"source"`
	Route       string             `json:"route"`
	SideEffects config.SideEffects `json:"side_effects"`
	Effect      string             `json:"effect"` // the route's own words, such as "Ships goods"
	Count       int                `json:"count"`
	LeftOut     bool               `json:"left_out"`
	Why         string             `json:"why,omitempty"` // the route cannot be refetched
}

// BatchQuery pages through batches, newest first. Previews are not listed.
type BatchQuery struct {
	States  []BatchState
	Started Span
	Cursor  string
	Limit   int
}

// BatchPage is one page of batches.
type BatchPage struct {
	Batches    []Batch `json:"batches"`
	NextCursor *string `json:"next_cursor"`
}

// ItemState is how far one event of a batch has come.
type ItemState string

// The states of an item.
const (
	ItemWaiting   ItemState = "waiting"
	ItemRequested ItemState = "requested"
	ItemHeld      ItemState = "held"
	ItemSucceeded ItemState = "succeeded"
	ItemFailed    ItemState = "failed"
	ItemSkipped   ItemState = "skipped"
	ItemLeftOut   ItemState = "left_out"
)

// ItemStates lists every state of an item.
var ItemStates = []ItemState{ItemWaiting, ItemRequested, ItemHeld, ItemSucceeded, ItemFailed, ItemSkipped, ItemLeftOut}

// ItemQuery pages through a batch's items in the order in which they run.
type ItemQuery struct {
	State   ItemState // empty for all
	Unknown bool      // only those left out because they may have taken effect
	Cursor  string
	Limit   int
}

// Item is one event of a batch. Its identities are empty once retention has removed the event.
type Item struct {
	Event        int64     `json:"event,string"`
	Source       string    `json:"source"`
	Route        string    `json:"route"`
	EventID      string    `json:"event_id"`
	Type         string    `json:"type"`
	ObjectID     string    `json:"object_id"`
	OperationKey string    `json:"operation_key"` // masked; empty where the event is its own operation
	State        ItemState `json:"state"`
	Why          string    `json:"why"` // it failed, was skipped or was left out
}

// ItemPage is one page of a batch's items.
type ItemPage struct {
	Items      []Item  `json:"items"`
	NextCursor *string `json:"next_cursor"`
}
