package inbox

import (
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/audit"
	"redrive/internal/config"
)

// entry is an event with its row of queue or settled.
type entry struct {
	id int64
	Identity
	subject
	route, template string
	operation       pgtype.UUID
	operationKey    string
	size            int
	receivedAt      time.Time

	standing
	stored standing           // as the database has it
	wasDue pgtype.Timestamptz // when it was read

	reason                       string
	attempts, retries, deferrals int32
	revision                     int32
	restoreTo                    Status
	since                        time.Time
	dueAt, startedAt             pgtype.Timestamptz
	lease                        int64
	risk                         config.SideEffects // set once a call may have been sent
	request                      *request
}

// standing is what counts and lanes depend on.
type standing struct {
	kindID int32
	status Status
	cause  int64
	effect Effect
	lane   string
}

// request is a replay or refetch that has not ended yet. It is stored as JSON.
type request struct {
	Seq         int64              `json:"seq"`
	Action      audit.Action       `json:"action"`
	Actor       audit.Actor        `json:"actor"`
	Batch       int64              `json:"batch,omitempty"`
	SideEffects config.SideEffects `json:"side_effects"`
	Force       bool               `json:"force,omitempty"`
	Regardless  bool               `json:"regardless,omitempty"` // runs although the operation was applied
	Derived     bool               `json:"derived,omitempty"`    // carries a new event id and key
	Tried       bool               `json:"tried,omitempty"`
	Last        Outcome            `json:"last,omitempty"`
	Prior       prior              `json:"prior"`
}

// prior is what withdrawing an untried request goes back to.
type prior struct {
	Status    Status    `json:"status"`
	Cause     int64     `json:"cause,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	RestoreTo Status    `json:"restore_to,omitempty"`
	Retries   int32     `json:"retries,omitempty"`
	Revision  int32     `json:"revision,omitempty"`
	DueAt     time.Time `json:"due_at,omitzero"`
}

const (
	eventColumns = `
		select e.id, e.source, e.account, e.event_id, e.variant, k.type, e.object_kind, e.object_id, e.occurred_at,
		       k.route, k.key_template, e.operation, e.operation_key, e.size, e.received_at,
		       r.kind, r.status::text, r.cause, r.effect::text, coalesce(r.lane, ''), r.reason, r.attempts, r.revision, `
	eventJoins = ` r,
		lateral (select * from redrive.events where id = r.event limit 1) e,
		lateral (select * from redrive.kinds where id = r.kind limit 1) k `

	selectQueued = eventColumns + `'', r.retries, r.deferrals, r.since, r.due_at, r.started_at,
		coalesce(r.lease, 0), coalesce(r.risk, ''), r.request from redrive.queue` + eventJoins
	selectSettled = eventColumns + `coalesce(r.restore_to::text, ''), 0, 0, e.received_at, null::timestamptz, null::timestamptz,
		0::bigint, '', null::json from redrive.settled` + eventJoins
)

// collectEntries appends the rows of selectQueued or selectSettled to a slice.
func collectEntries(into *[]*entry) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var e entry
		_, err := pgx.ForEachRow(rows, []any{
			&e.id, &e.Source, &e.Account, &e.EventID, &e.Variant, &e.eventType, &e.objectKind, &e.objectID, &e.occurredAt,
			&e.route, &e.template, &e.operation, &e.operationKey, &e.size, &e.receivedAt,
			&e.kindID, (*string)(&e.status), &e.cause, (*string)(&e.effect), &e.lane, &e.reason, &e.attempts, &e.revision,
			(*string)(&e.restoreTo), &e.retries, &e.deferrals, &e.since, &e.dueAt, &e.startedAt, &e.lease, (*string)(&e.risk), &e.request,
		}, func() error {
			row := e
			row.stored, row.wasDue = row.standing, row.dueAt
			*into = append(*into, &row)
			e.request = nil
			return nil
		})
		return err
	}
}

// position is the event's place in its lane.
func (e *entry) position() time.Time {
	if e.occurredAt.Valid {
		return e.occurredAt.Time
	}
	return e.receivedAt
}

func (e *entry) background() bool { return e.request != nil && e.request.Batch != 0 }

// awaitsFirstTry reports a request that no attempt has been made for.
func (e *entry) awaitsFirstTry() bool { return e.request != nil && !e.request.Tried }

func (e *entry) wantsCurrentState(route *config.Route) bool {
	return route.Ordering == config.CurrentState || e.request != nil && e.request.Action == audit.Refetch
}

func (e *entry) trigger() Trigger {
	switch {
	case e.awaitsFirstTry() && e.request.Action == audit.Refetch:
		return TriggerRefetch
	case e.awaitsFirstTry():
		return TriggerReplay
	case e.attempts == 0:
		return TriggerDelivery
	default:
		return TriggerRetry
	}
}

// record is an audit record about the event.
func (e *entry) record(actor audit.Actor, action audit.Action) *audit.Record {
	return &audit.Record{
		Actor: actor, Action: action, Allowed: true, Event: e.id, Source: e.Source, Account: e.Account,
		EventID: e.EventID, Type: e.eventType, ObjectID: e.objectID, OperationKey: e.operationKey, Route: e.route,
	}
}

// routeOf returns nil for a route that this process does not know.
func (in *Inbox) routeOf(e *entry) *config.Route {
	if route := in.config.Route(e.route); route != nil && route.Source.Name == e.Source {
		return route
	}
	return nil
}
