package inbox

import (
	"encoding/json"

	"github.com/jackc/pgx/v5/pgtype"
)

// save queues the statements for everything gathered so far, and reports
// whether they may wake held events. A moved event's row is replaced whole,
// which costs what an update would and is the same for every transition.
func (c *change) save() (waking bool) {
	var leftQueue, leftSettled []int64
	var queued, settled []*entry
	var wake wakeUps
	for _, e := range c.moved {
		route := c.in.routeOf(e)
		if route != nil {
			e.lane = laneFor(route, e.status, e.request != nil, e.subject, e.Account)
		} else if e.status.State() != Pending && e.status != StatusFailed {
			e.lane = ""
		}
		if e.stored.status.State() == Pending {
			leftQueue = append(leftQueue, e.id)
		} else {
			leftSettled = append(leftSettled, e.id)
		}
		if e.status.State() == Pending {
			queued = append(queued, e)
		} else {
			settled = append(settled, e)
		}
		if e.dueAt.Valid && !e.dueAt.Time.After(c.now) {
			c.in.feeds.nudge(Line(e.Source, e.route), e.background(), e.dueAt.Time)
		}
		wake.consider(e, route, c.now)
		c.tally.add(e.stored.kindID, measure(e.stored.status), e.stored.cause, -1)
		c.tally.add(e.kindID, measure(e.status), e.cause, 1)
		e.stored = e.standing
	}
	c.moved = nil

	if leftQueue != nil {
		c.batch.Queue(`delete from redrive.queue where event = any ($1::bigint[])`, leftQueue)
	}
	if leftSettled != nil {
		c.batch.Queue(`delete from redrive.settled where event = any ($1::bigint[])`, leftSettled)
	}
	if queued != nil {
		c.saveQueued(queued)
	}
	if settled != nil {
		c.saveSettled(settled)
	}
	for why, id := range c.causes {
		c.batch.Queue(restorePattern+insertCause, id, why.source, why.route, why.class, why.summary, why.pattern)
	}
	clear(c.causes)
	c.saveAttempts()
	c.saveMarks()
	wake.operations = c.saveHolds()
	return c.wake(wake)
}

// standingColumns are the first ten parameters of both inserts.
func standingColumns(entries []*entry, more ...any) []any {
	return append([]any{
		column(entries, func(e *entry) int64 { return e.id }),
		column(entries, func(e *entry) int32 { return e.kindID }),
		column(entries, func(e *entry) string { return string(e.status) }),
		column(entries, func(e *entry) int64 { return e.cause }),
		column(entries, func(e *entry) string { return e.reason }),
		column(entries, func(e *entry) string { return string(e.effect) }),
		column(entries, func(e *entry) int32 { return e.attempts }),
		column(entries, func(e *entry) int32 { return e.revision }),
		column(entries, func(e *entry) string { return e.lane }),
		column(entries, (*entry).position),
	}, more...)
}

const (
	standingNames  = `event, kind, status, cause, reason, effect, attempts, revision, lane, position`
	standingValues = `event, kind, status::redrive.status, cause, reason, effect::redrive.effect, attempts, revision, nullif(lane, ''), position`
	standingTypes  = `event bigint, kind int, status text, cause bigint, reason text, effect text, attempts int, revision int, lane text, position timestamptz`
)

var (
	insertSettled = `
		insert into redrive.settled (` + standingNames + `, restore_to, settled_at)
		select ` + standingValues + `, nullif(restore_to, '')::redrive.status, $12::timestamptz
		from (select ` + unnest(standingTypes+`, restore_to text`) + `) r`

	insertQueued = `
		insert into redrive.queue (` + standingNames + `, line, since, due_at, retries, deferrals, background, held_on,
		                           lease, risk, request, started_at, lease_until)
		select ` + standingValues + `, line, since, due_at, retries, deferrals, background, held_on,
		       nullif(lease, 0), nullif(risk, ''), nullif(request, '')::json,
		       case when lease <> 0 then $21::timestamptz end, case when lease <> 0 then $22::timestamptz end
		from (select ` + unnest(standingTypes+`, line text, since timestamptz, due_at timestamptz, retries int, deferrals int,
		             background bool, held_on uuid, lease bigint, risk text, request text`) + `) r`
)

func (c *change) saveSettled(entries []*entry) {
	c.batch.Queue(insertSettled, standingColumns(entries, column(entries, func(e *entry) string { return string(e.restoreTo) }), c.now)...)
}

func (c *change) saveQueued(entries []*entry) {
	c.batch.Queue(insertQueued,
		standingColumns(entries,
			column(entries, func(e *entry) string { return Line(e.Source, e.route) }),
			column(entries, func(e *entry) pgtype.Timestamptz { return moment(e.since) }),
			column(entries, func(e *entry) pgtype.Timestamptz { return e.dueAt }),
			column(entries, func(e *entry) int32 { return e.retries }),
			column(entries, func(e *entry) int32 { return e.deferrals }),
			column(entries, (*entry).background),
			column(entries, func(e *entry) pgtype.UUID {
				return pgtype.UUID{Bytes: e.operation.Bytes, Valid: e.status == StatusHeldOperation}
			}),
			column(entries, func(e *entry) int64 { return e.lease }),
			column(entries, func(e *entry) string { return string(e.risk) }),
			column(entries, (*entry).requestJSON),
			c.now, c.now.Add(Lease),
		)...)
}

func (e *entry) requestJSON() string {
	if e.request == nil {
		return ""
	}
	text, _ := json.Marshal(e.request) // plain values, and a time that came from the database
	return string(text)
}
