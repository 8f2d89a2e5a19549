package review

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/inbox"
)

// row is an event with the stored details that its view is derived from.
type row struct {
	Event
	parent      *int64
	variant     int64
	operation   *[16]byte
	keyTemplate string
	repeatedAt  []time.Time
	stored      string // the reason that the inbox gave
	startedAt   *time.Time
	request     *request
	success     string // what a success proves of its route's handler
}

// request is the replay or refetch that a pending event is carrying out.
type request struct {
	Seq    int64         `json:"seq"`
	Action inbox.Trigger `json:"action"`
	Force  bool          `json:"force"`
	Batch  int64         `json:"batch"`
	Actor  struct {
		Name string `json:"name"`
	} `json:"actor"`
}

// rowsSQL selects the rows for the ids in a FROM item named "wanted", in its order.
func rowsSQL(wanted string) string {
	return `
	select e.id, e.source, e.account, e.event_id, k.type, e.object_kind, e.object_id, e.operation_key, k.route,
	       s.status::text, s.cause, s.effect::text, e.origin, e.deliveries, s.attempts, s.revision, e.size,
	       e.received_at, e.occurred_at, s.due_at, s.settled_at, e.parent, e.variant, e.operation, k.key_template,
	       e.repeated_at, s.reason, s.started_at, s.request, coalesce(w.id, 0), coalesce(w.event_id, '')
	from ` + wanted + `
	cross join lateral (select * from redrive.events where id = wanted.id limit 1) e
	cross join lateral (select * from redrive.kinds where id = e.kind limit 1) k
	cross join lateral ` + stateOf(`e.id`,
		`status, cause, effect, attempts, revision, reason, due_at, started_at, request, null::timestamptz as settled_at`,
		`status, cause, effect, attempts, revision, reason, null, null, null, settled_at`) + ` s
	left join lateral (
		select id, event_id from redrive.events
		where id = (select redrive.waits_for(e.id)) and s.status in ('held_order', 'held_operation') limit 1) w on true`
}

var rowsByIDSQL = rowsSQL(`unnest(@ids::bigint[]) wanted (id)`)

// askRows calls each for the rows that a rowsSQL query finds in scope.
func (r *reading) askRows(sql string, args pgx.NamedArgs, each func(row)) {
	var e row
	var waitsFor EventRef
	r.ask(sql, args, []any{
		&e.ID, &e.Source, &e.Account, &e.EventID, &e.Type, &e.ObjectKind, &e.ObjectID, &e.OperationKey, &e.Route,
		(*string)(&e.Status), &e.Cause, (*string)(&e.Effect), (*string)(&e.Origin), &e.Deliveries, &e.AttemptCount, &e.Revision, &e.Size,
		&e.ReceivedAt, &e.OccurredAt, &e.NextAttemptAt, &e.SettledAt, &e.parent, &e.variant, &e.operation, &e.keyTemplate,
		&e.repeatedAt, &e.stored, &e.startedAt, &e.request, &waitsFor.ID, &waitsFor.EventID,
	}, func() {
		if waitsFor.ID != 0 {
			e.WaitsFor = new(waitsFor)
		}
		if r.scope.Has(e.Source) {
			each(r.explain(e))
		}
		e = row{}
	})
}

func (r *reading) askEvents(ids []int64, events *[]Event) {
	*events = make([]Event, 0, len(ids))
	if len(ids) > 0 {
		r.askRows(rowsByIDSQL, pgx.NamedArgs{"ids": ids}, func(e row) { *events = append(*events, e.Event) })
	}
}

// row reads one event, after sending whatever else is queued.
func (r *reading) row(ctx context.Context, id int64) (found row, err error) {
	r.askRows(rowsByIDSQL, pgx.NamedArgs{"ids": []int64{id}}, func(e row) { found = e })
	if err = r.send(ctx); err == nil && found.ID == 0 {
		err = errNoEvent
	}
	return found, err
}

func (e Event) ref() *EventRef { return &EventRef{ID: e.ID, EventID: e.EventID} }
