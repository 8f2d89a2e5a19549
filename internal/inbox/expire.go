package inbox

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/config"
)

const (
	expireAtOnce = 500
	// An id is given before its transaction commits, so the walk stays this far behind the present.
	youngestWalked = time.Minute
	// However short the retention, an unresolved event is looked at no more often than this.
	soonestSecondLook = time.Hour
)

// retained is the part of an event that one retention period covers.
type retained string

const (
	retainedPayloads retained = "payloads"
	retainedEvents   retained = "events"
)

// Expiry is what one step of retention removed.
type Expiry struct {
	Payloads, Events int
	More             bool // another step may find more
}

// RetainedSources records the configured retention periods, and lists every source that has
// stored events. One that is no longer configured goes on with the periods that it last had.
func (in *Inbox) RetainedSources(ctx context.Context) ([]string, error) {
	var batch pgx.Batch
	// One process at a time, since these statements take rows in no fixed order.
	batch.Queue(`select pg_advisory_xact_lock($1::int, 0)`, sourceLockClass+2)
	for _, source := range in.config.Sources {
		batch.Queue(`
			insert into redrive.retention_cursors as c (source, part, keep)
			values ($1::text, 'payloads', $2::interval), ($1, 'events', $3::interval)
			on conflict (source, part) do update set keep = excluded.keep where c.keep <> excluded.keep`,
			source.Name, source.KeepPayloads, source.KeepEvents)
	}
	// A source that no worker has ever known gets the longest periods of any other.
	batch.Queue(`
		insert into redrive.retention_cursors (source, part, keep)
		select * from (select distinct source from redrive.kinds) stored,
		              (select part, max(keep) from redrive.retention_cursors group by part) longest
		on conflict do nothing`)
	var sources []string
	batch.Queue(`select array(select distinct source from redrive.kinds order by source)`).
		QueryRow(func(row pgx.Row) error { return row.Scan(&sources) })
	if err := in.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, fmt.Errorf("recording retention periods: %w", err)
	}
	return sources, nil
}

// Expire takes one short step of retention for a source that RetainedSources has listed.
func (in *Inbox) Expire(ctx context.Context, source string) (Expiry, error) {
	var expiry Expiry
	for _, part := range []retained{retainedPayloads, retainedEvents} {
		var removed int
		err := in.change(ctx, source, func(c *change) error {
			due, more, err := c.findDue(ctx, part)
			expiry.More, removed = expiry.More || more, len(due)
			if err != nil || len(due) == 0 {
				return err
			}
			ids := column(due, func(e aging) int64 { return e.id })
			c.dropPayloads(ids)
			if part == retainedEvents {
				return c.dropEvents(ctx, due)
			}
			c.dropDiagnostics(ids)
			c.dropPatterns(*slices.MaxFunc(due, func(a, b aging) int { return a.settledAt.Compare(*b.settledAt) }).settledAt)
			return nil
		})
		if err != nil {
			return expiry, err
		}
		if part == retainedEvents {
			expiry.Events = removed
		} else {
			expiry.Payloads = removed
		}
	}
	return expiry, nil
}

// aging is an event that retention has come to.
type aging struct {
	id         int64
	eventID    string
	receivedAt time.Time
	kindID     int32
	status     Status
	cause      int64
	settledAt  *time.Time // nil while it has to stay
}

// A dismissed event that holds an unknown operation has to stay, because only replaying it or
// marking it done releases the others. So has the row of an original whose conflict is unresolved:
// without it, the conflicting event would pass for new when it is delivered again.
const selectAging = `
	select e.id, e.event_id, e.received_at, e.kind, coalesce(s.status::text, ''), coalesce(s.cause, 0),
	       case when s.status not in ('done', 'dismissed') then null
	            when e.operation is not null and (
	                select state = 'unknown' and event = e.id from redrive.operations
	                where (hash, source, account) = (e.operation, e.source, e.account)) then null
	            when $2::boolean and (
	                select true from redrive.events twin
	                where twin.parent = e.id and twin.variant <> 0
	                  and (select status in ('done', 'dismissed') from redrive.settled where event = twin.id) is not true
	                limit 1) then null
	            else s.settled_at end
	from unnest($1::bigint[]) as reached (id)
	cross join lateral (select * from redrive.events where id = reached.id limit 1) e
	left join lateral (select * from redrive.settled where event = e.id limit 1) s on true`

// findDue returns the next events whose part has been kept long enough, and defers the others that it meets.
func (c *change) findDue(ctx context.Context, part retained) (due []aging, more bool, err error) {
	var keep time.Duration
	var through int64
	c.batch.Queue(`select keep, through from redrive.retention_cursors where (source, part) = ($1::text, $2::text)`, c.source, part).
		QueryRow(func(row pgx.Row) error { return row.Scan(&keep, &through) })
	if err := c.send(ctx); err != nil {
		return nil, false, err
	}
	reached, more, err := c.reach(ctx, part, keep, through)
	if err != nil || len(reached) == 0 {
		return nil, more, err
	}

	cutoff := c.now.Add(-keep)
	var later []int64
	var since []time.Time
	c.batch.Queue(selectAging, reached, part == retainedEvents).Query(func(rows pgx.Rows) error {
		var e aging
		_, err := pgx.ForEachRow(rows, []any{&e.id, &e.eventID, &e.receivedAt, &e.kindID, (*string)(&e.status), &e.cause, &e.settledAt}, func() error {
			switch {
			case e.settledAt == nil:
				later, since = append(later, e.id), append(since, cutoff.Add(max(keep, soonestSecondLook)))
			case e.settledAt.After(cutoff):
				later, since = append(later, e.id), append(since, *e.settledAt)
			default:
				due = append(due, e)
			}
			return nil
		})
		return err
	})
	if err := c.send(ctx); err != nil {
		return nil, false, err
	}
	if later != nil {
		c.batch.Queue(`
			insert into redrive.retention_deferrals (source, part, since, event)
			select $1::text, $2::text, * from unnest($3::timestamptz[], $4::bigint[])`, c.source, part, since, later)
	}
	return due, more, nil
}

// reach takes the deferred events whose time may have come, or else walks on from the cursor.
func (c *change) reach(ctx context.Context, part retained, keep time.Duration, through int64) (events []int64, more bool, err error) {
	c.batch.Queue(`
		with taken as (
			delete from redrive.retention_deferrals where ctid = any (array(
				select ctid from redrive.retention_deferrals
				where source = $1::text and part = $2::text and since <= $3::timestamptz order by since limit $4::int))
			returning event
		)
		select array(table taken)`, c.source, part, c.now.Add(-keep), expireAtOnce).
		QueryRow(func(row pgx.Row) error { return row.Scan(&events) })
	if err := c.send(ctx); err != nil || len(events) > 0 {
		return events, true, err
	}
	c.batch.Queue(`
		with passed as (
			select id, source from redrive.events
			where id > $3::bigint and id < (select redrive.first_event_id($4::timestamptz)) order by id limit $5::int
		), moved as (
			update redrive.retention_cursors set through = (select max(id) from passed)
			where (source, part) = ($1::text, $2::text) and exists (table passed)
		)
		select array(select id from passed where source = $1), (select count(*) = $5 from passed)`,
		c.source, part, through, c.now.Add(-max(keep, youngestWalked)), expireAtOnce).
		QueryRow(func(row pgx.Row) error { return row.Scan(&events, &more) })
	err = c.send(ctx)
	return events, more, err
}

// dropEvents removes all that is left of events, except their explicit operations and the trail.
func (c *change) dropEvents(ctx context.Context, due []aging) error {
	ids := column(due, func(e aging) int64 { return e.id })
	c.batch.Queue(`delete from redrive.attempts where event = any ($1::bigint[])`, ids)
	c.batch.Queue(`delete from redrive.settled where event = any ($1::bigint[])`, ids)
	c.batch.Queue(`delete from redrive.events where id = any ($1::bigint[])`, ids)
	for _, e := range due {
		c.tally.add(e.kindID, measure(e.status), e.cause, -1)
	}
	c.rememberExpired(due)
	if c.source != config.Outbox {
		return nil
	}
	return c.dropOutboxKeys(ctx, column(due, func(e aging) string { return e.eventID }))
}

// dropOutboxKeys frees the keys of expired events for another redrive.emit.
func (c *change) dropOutboxKeys(ctx context.Context, eventIDs []string) error {
	var keys []string
	for _, id := range eventIDs {
		plain, _, escaped := strings.Cut(id, `\`)
		if !escaped {
			keys = append(keys, id)
			continue
		}
		// Storable cannot be undone, so the key is found among those that begin alike.
		c.batch.Queue(`select key from redrive.outbox where key >= $1::text and key < $1 || chr(1114111)`, plain).
			Query(func(rows pgx.Rows) error {
				alike, err := pgx.CollectRows(rows, pgx.RowTo[string])
				keys = append(keys, slices.DeleteFunc(alike, func(key string) bool { return Storable(key) != id })...)
				return err
			})
	}
	if err := c.send(ctx); err != nil {
		return err
	}
	c.batch.Queue(`delete from redrive.outbox where key = any ($1::text[])`, keys)
	return nil
}
