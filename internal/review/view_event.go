package review

import (
	"encoding/json"
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/redact"
)

// Event is one event as any viewer of its source may see it.
type Event struct {
	ID            int64        `json:"id,string"`
	Source        string       `json:"source"`
	Account       string       `json:"account"`
	EventID       string       `json:"event_id"`
	Type          string       `json:"type"`
	ObjectKind    string       `json:"object_kind"`
	ObjectID      string       `json:"object_id"`
	OperationKey  string       `json:"operation_key"` // masked; empty when the event is its own operation
	Route         string       `json:"route"`
	Owner         string       `json:"owner"`
	State         inbox.State  `json:"state"`
	Status        inbox.Status `json:"status"`
	Reason        string       `json:"reason"` // never empty, and holds no time
	Cause         int64        `json:"cause,string,omitempty"`
	Effect        inbox.Effect `json:"effect"`
	Origin        inbox.Origin `json:"origin"`
	Deliveries    int          `json:"deliveries"`
	AttemptCount  int          `json:"attempt_count"`
	Revision      int32        `json:"revision"`
	Size          int          `json:"size"`
	Paused        bool         `json:"paused"` // pending on a paused route
	WaitsFor      *EventRef    `json:"waits_for"`
	ReceivedAt    time.Time    `json:"received_at"`
	OccurredAt    *time.Time   `json:"occurred_at"`
	NextAttemptAt *time.Time   `json:"next_attempt_at"`
	SettledAt     *time.Time   `json:"settled_at"`
}

// EventRef names another event, for a link.
type EventRef struct {
	ID      int64  `json:"id,string"`
	EventID string `json:"event_id"`
}

// EventList is one page of events.
type EventList struct {
	Events     []Event `json:"events"`
	NextCursor *string `json:"next_cursor"`
	// Total is exact. It is absent when only a scan could tell: with q, from or to, past one page.
	Total *int64 `json:"total"`
	// States counts the filter without its state and status, for tabs. It is absent with q, from or to.
	States map[inbox.State]int64 `json:"states,omitempty"`
	// Mark is what NewSince counts from.
	Mark string `json:"-"`
	// Options and Cause help a page to show the filter.
	Options FilterOptions `json:"-"`
	Cause   string        `json:"-"` // the summary of the filter's cause
}

// FilterOptions are the values that a filter can take within the viewer's scope.
type FilterOptions struct {
	Sources []string `json:"sources"`
	Routes  []string `json:"routes"`
	Types   []string `json:"types"`
}

// News says how many events a list has gained since it was read.
type News struct {
	Count   int64 `json:"count"`
	AtLeast bool  `json:"at_least"` // counting stopped here
}

// Summary is the exact number of events in every state.
type Summary struct {
	States map[inbox.State]int64 `json:"states"`
}

// EventDetail is everything that a viewer may know about one event.
type EventDetail struct {
	Event
	RouteInfo *RouteInfo `json:"route_info"` // absent if no configured route has the event's route name
	NextStep  Sentence   `json:"next_step"`
	Operation Operation  `json:"operation"`
	Advice    Advice     `json:"advice"`
	Actions   Actions    `json:"actions"`
	Payload
	Attempts []Attempt `json:"attempts"` // oldest first; the latest 200
	Timeline []Moment  `json:"timeline"` // oldest first

	Comparison   *Comparison `json:"comparison"` // for a conflict
	Conflicts    []Event     `json:"conflicts"`  // later deliveries that claimed this event's id
	Parent       *Event      `json:"parent"`     // whose handler emitted this event
	Children     []Event     `json:"children"`   // emitted by this event's handler
	SameObject   []Event     `json:"same_object"`
	SameCustomer []Event     `json:"same_customer"` // only with events.lookup
}

// Payload is an event's body with only its safe values.
type Payload struct {
	Document  json.RawMessage `json:"payload"`            // null when Missing is set
	Missing   string          `json:"payload_missing"`    // why there is nothing to show
	ExpiresAt *time.Time      `json:"payload_expires_at"` // absent while the event is unresolved
}

// RouteInfo is what a viewer may know of a route's configuration.
type RouteInfo struct {
	Name        string             `json:"name"`
	Source      string             `json:"source"`
	Owner       string             `json:"owner"`
	Ordering    config.Ordering    `json:"ordering"`
	SideEffects config.SideEffects `json:"side_effects"`
	Effect      string             `json:"effect"`
	Pause       *Pause             `json:"pause"`
	NoRefetch   string             `json:"no_refetch"` // why none of its events can be refetched, if so
}

// Pause says who stopped a route.
type Pause struct {
	At     time.Time `json:"at"`
	By     string    `json:"by"`
	Reason string    `json:"reason"`
}

// Operation answers "has this operation happened?".
type Operation struct {
	Happened    inbox.Effect `json:"happened"`
	Explanation Sentence     `json:"explanation"`
	By          *EventRef    `json:"by"` // another event that applied it, or may have
	At          *time.Time   `json:"at"`
}

// Advice is the action that fits, and what Redrive knows that bears on it.
type Advice struct {
	Action audit.Action `json:"action"` // empty when nothing needs doing, or only a person can tell
	Why    Sentence     `json:"why"`
	Newer  *EventRef    `json:"newer"` // a newer event of the same object
}

// Actions says what the viewer can do to an event.
type Actions struct {
	Replay   Availability `json:"replay"`
	Refetch  Availability `json:"refetch"`
	Force    Availability `json:"force"` // replay, even if the operation was applied
	Dismiss  Availability `json:"dismiss"`
	Restore  Availability `json:"restore"`
	MarkDone Availability `json:"mark_done"`
	Note     Availability `json:"note"` // and escalate
	Reveal   Availability `json:"reveal"`
}

// Availability says whether an action can be taken, and if not, why.
type Availability struct {
	Allowed    bool              `json:"allowed"`
	Missing    config.Permission `json:"missing_permission,omitempty"`
	Impossible string            `json:"impossible,omitempty"` // holds whoever asks
}

// Attempt is one try. The one that is running has no outcome.
type Attempt struct {
	Number     int             `json:"number"`
	Trigger    inbox.Trigger   `json:"trigger"`
	Outcome    inbox.Outcome   `json:"outcome"`
	Running    bool            `json:"running,omitempty"`
	StartedAt  time.Time       `json:"started_at"`
	DurationMS int64           `json:"duration_ms"`
	Cause      string          `json:"cause"`
	Diagnostic string          `json:"diagnostic,omitempty"` // only with events.diagnose
	Late       bool            `json:"late"`
	Forced     bool            `json:"forced"`
	Fetched    bool            `json:"fetched"`
	Changes    []redact.Change `json:"changes,omitempty"` // from the event to the provider's current state
	Related    *EventRef       `json:"related,omitempty"` // had applied the operation, or superseded this event
	Request    int64           `json:"request,string,omitempty"`
}

// MomentKind is what sort of thing happened.
type MomentKind string

// The kinds of moment.
const (
	MomentReceived MomentKind = "received"
	MomentRepeat   MomentKind = "repeat"
	MomentAttempt  MomentKind = "attempt"
	MomentRequest  MomentKind = "request" // a person acted
	MomentDenial   MomentKind = "denial"
	MomentOutcome  MomentKind = "outcome" // how a request ended
	MomentNote     MomentKind = "note"
)

// Moment is one entry in an event's timeline.
type Moment struct {
	At      time.Time  `json:"at"`
	Kind    MomentKind `json:"kind"`
	Title   string     `json:"title"`
	Text    string     `json:"text,omitempty"` // a cause, a person's reason or a note
	Actor   string     `json:"actor,omitempty"`
	Link    string     `json:"link,omitempty"` // an escalation's ticket
	Batch   int64      `json:"batch,string,omitempty"`
	Attempt *Attempt   `json:"attempt,omitempty"`
}

// Comparison sets a conflict beside the event whose id it claimed.
type Comparison struct {
	Original Event           `json:"original"`
	Payload                  // the original's
	Changes  []redact.Change `json:"changes"` // from the original to the conflict
}

// Tone is how much a verdict should worry its reader.
type Tone string

// The tones, mildest first.
const (
	ToneNeutral Tone = "neutral"
	ToneGood    Tone = "good"
	ToneWarning Tone = "warning"
	ToneBad     Tone = "bad"
)

// Verdict is a page's answer in plain words.
type Verdict struct {
	Tone     Tone       `json:"tone"`
	Headline Sentence   `json:"headline"`
	Detail   Sentence   `json:"detail"`
	Also     []Sentence `json:"also,omitempty"` // the headlines of lesser troubles
}

// LookupResult is what Redrive knows about a customer, an order or an id.
type LookupResult struct {
	Verdict    Verdict          `json:"verdict"`
	Focus      *Event           `json:"focus"` // the unresolved event that the verdict is about: the one to escalate
	Events     []Event          `json:"events"`
	NextCursor *string          `json:"next_cursor"`
	Freshness  []Reconciliation `json:"freshness"`
	At         time.Time        `json:"at"`
}
