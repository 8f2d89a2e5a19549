package inbox

// State is what users see and filter by.
type State string

// The states of an event.
const (
	Pending     State = "pending"
	Done        State = "done"
	Failed      State = "failed"
	Unsupported State = "unsupported"
	Conflict    State = "conflict"
	Dismissed   State = "dismissed"
)

// States lists every state, those that need attention first.
var States = []State{Failed, Pending, Unsupported, Conflict, Done, Dismissed}

// Status is a state, with pending split by what the event waits for.
type Status string

// The statuses of an event.
const (
	StatusReady         Status = "ready"
	StatusRunning       Status = "running"
	StatusRetry         Status = "retry"
	StatusProvider      Status = "provider"
	StatusHeldOrder     Status = "held_order"
	StatusHeldOperation Status = "held_operation"

	StatusDone        = Status(Done)
	StatusFailed      = Status(Failed)
	StatusUnsupported = Status(Unsupported)
	StatusConflict    = Status(Conflict)
	StatusDismissed   = Status(Dismissed)
)

// State is the state that the status belongs to.
func (s Status) State() State {
	switch s {
	case StatusReady, StatusRunning, StatusRetry, StatusProvider, StatusHeldOrder, StatusHeldOperation:
		return Pending
	default:
		return State(s)
	}
}

// Effect answers "has this event's operation happened?".
type Effect string

// The answers. Unknown stays until a success or a person settles it.
const (
	EffectNo      Effect = "no"
	EffectUnknown Effect = "unknown"
	EffectYes     Effect = "yes"
)

// Outcome is how an attempt or a request ended.
type Outcome string

// The outcomes of an attempt.
const (
	OutcomeApplied        Outcome = "applied"
	OutcomeAlreadyApplied Outcome = "already_applied"
	OutcomeSuperseded     Outcome = "superseded"
	OutcomeFailed         Outcome = "failed"
	OutcomeUnknown        Outcome = "unknown"
)

// The further outcomes of a request that ended without an attempt.
const (
	OutcomeWithdrawn    Outcome = "withdrawn"
	OutcomeRouteChanged Outcome = "route_changed"
)

// Succeeded reports whether the outcome ends an event as done.
func (o Outcome) Succeeded() bool {
	return o == OutcomeApplied || o == OutcomeAlreadyApplied || o == OutcomeSuperseded
}

// Trigger is why an attempt ran.
type Trigger string

// The triggers.
const (
	TriggerDelivery Trigger = "delivery"
	TriggerRetry    Trigger = "retry"
	TriggerReplay   Trigger = "replay"
	TriggerRefetch  Trigger = "refetch"
)

// Origin is how an event first arrived.
type Origin string

// The origins. Only a webhook's repeats count as deliveries.
const (
	FromWebhook        Origin = "webhook"
	FromReconciliation Origin = "reconciliation"
	FromOutbox         Origin = "outbox"
	FromAlert          Origin = "alert"
)

// CauseClass is the part of the system in which a cause lies.
type CauseClass string

// The classes of cause.
const (
	CauseHandler     CauseClass = "handler"
	CauseProvider    CauseClass = "provider"
	CauseRoute       CauseClass = "route"
	CauseUnsupported CauseClass = "unsupported"
	CauseConflict    CauseClass = "conflict"
)

// Line names a route's part of the queue.
func Line(source, route string) string { return source + "/" + route }
