package inbox

import (
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/config"
)

// laneStride is how far behind its predecessor a woken event joins a backlog. At the
// very end, it would hold every later event of its object; at the front, one busy
// object would keep all others waiting.
const laneStride = 20 * time.Millisecond

// wakeUps gathers whom a set of transitions may have unblocked. A held event
// has no due time and costs nothing until it is woken; it then faces every
// check again, so waking too many is harmless.
type wakeUps struct {
	lanes      map[string]time.Time // when the next in each is due
	stuck      map[string]int64     // lanes whose later events now wait because of this cause
	operations []pgtype.UUID
}

func (w *wakeUps) consider(e *entry, route *config.Route, now time.Time) {
	lane := e.stored.lane
	if lane == "" || e.status == StatusRunning || e.status == StatusHeldOrder {
		return
	}
	if w.lanes == nil {
		w.lanes, w.stuck = map[string]time.Time{}, map[string]int64{}
	}
	w.lanes[lane] = now
	if next := e.wasDue.Time.Add(laneStride); e.wasDue.Valid && next.Before(now) {
		w.lanes[lane] = next
	}
	if route != nil && route.Ordering == config.History && (e.status == StatusFailed || e.status == StatusRetry) {
		w.stuck[lane] = e.cause
	}
}

// wake queues the statements, and reports whether there were any.
func (c *change) wake(w wakeUps) bool {
	if len(w.stuck) > 0 {
		lanes := slices.Collect(maps.Keys(w.stuck))
		c.retally(`
			update redrive.queue q set cause = stuck.cause
			from unnest($1::text[], $2::bigint[]) as stuck (lane, cause), lateral (
				select ctid, status, cause from redrive.queue where lane = stuck.lane and status = 'held_order' and cause <> stuck.cause offset 0
			) was
			where q.ctid = was.ctid`,
			lanes, column(lanes, func(lane string) int64 { return w.stuck[lane] }))
	}
	if len(w.lanes) > 0 {
		// Only the first in each lane: it wakes the next when it moves on.
		lanes := slices.Collect(maps.Keys(w.lanes))
		c.retally(`
			update redrive.queue q set status = 'ready', due_at = woken.due
			from unnest($1::text[], $2::timestamptz[]) as woken (lane, due), lateral (
				select ctid, status, cause from redrive.queue
				where lane = woken.lane and status = 'held_order' order by position, event limit 1
			) was
			where q.ctid = was.ctid`, lanes, column(lanes, func(lane string) time.Time { return w.lanes[lane] }))
	}
	if len(w.operations) > 0 {
		c.retally(`
			update redrive.queue q set status = 'ready', due_at = $2::timestamptz, held_on = null
			from (select ctid, status, cause from redrive.queue where held_on = any ($1::uuid[]) and starts_with(line, $3::text) offset 0) was
			where q.ctid = was.ctid`,
			w.operations, c.now, Line(c.source, ""))
	}
	return len(w.lanes) > 0 || len(w.operations) > 0
}

// retally queues an update of queue q, whose old row is called was, and keeps counts and workers informed.
func (c *change) retally(update string, args ...any) {
	c.batch.Queue(`
		with moved as (`+update+`
			returning q.kind, q.line, q.background, was.status::text as old_status, was.cause as old_cause, q.status::text, q.cause, q.due_at
		)
		select kind, line, background, old_status, old_cause, status, cause, count(*), min(due_at) from moved group by 1, 2, 3, 4, 5, 6, 7`, args...,
	).Query(func(rows pgx.Rows) error {
		var (
			was, now   standing
			line       string
			background bool
			n          int64
			due        pgtype.Timestamptz
		)
		scans := []any{&now.kindID, &line, &background, (*string)(&was.status), &was.cause, (*string)(&now.status), &now.cause, &n, &due}
		_, err := pgx.ForEachRow(rows, scans, func() error {
			c.tally.add(now.kindID, measure(was.status), was.cause, -n)
			c.tally.add(now.kindID, measure(now.status), now.cause, n)
			if due.Valid {
				c.in.feeds.nudge(line, background, due.Time)
			}
			return nil
		})
		return err
	})
}
