package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/config"
	"redrive/internal/postgres"
)

// Lease is how long a claim lasts without being renewed.
const Lease = 15 * time.Second

const reapAtOnce = 1000

// ErrLeaseLost means that the event has been taken over since it was claimed.
var ErrLeaseLost = errors.New("the lease was lost")

// Heartbeat renews a worker's claims and says which routes it serves.
func (in *Inbox) Heartbeat(ctx context.Context, worker int64, claims []*Claim) error {
	lines := column(in.config.Routes, func(r *config.Route) string { return Line(r.Source.Name, r.Name) })
	var batch pgx.Batch
	batch.Queue(`select ` + indexedPlans)
	// A locked row is being finished, and waiting for it could deadlock.
	batch.Queue(`
		update redrive.queue set lease_until = statement_timestamp() + $3::interval
		where event = any (array(
			select event from redrive.queue where event = any ($1::bigint[]) and lease = any ($2::bigint[]) for update skip locked))`,
		column(claims, func(c *Claim) int64 { return c.Event }),
		column(claims, func(c *Claim) int64 { return c.entry.lease }), Lease)
	batch.Queue(`
		insert into redrive.workers (id, alive_until, lines) values ($1::bigint, statement_timestamp() + $2::interval, $3::text[])
		on conflict (id) do update set alive_until = excluded.alive_until`, worker, Lease, lines)
	if err := in.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("renewing leases: %w", err)
	}
	return nil
}

// Retire removes a worker that has stopped, and any that died long ago.
func (in *Inbox) Retire(ctx context.Context, worker int64) error {
	_, err := in.pool.Exec(ctx, `delete from redrive.workers where id = $1::bigint or alive_until < now() - interval '1 day'`, worker)
	return err
}

// BeginCall commits that a call is about to be sent for a claim that was not
// Immediate. Until then, a dead worker has surely done nothing.
func (in *Inbox) BeginCall(ctx context.Context, c *Claim) error {
	err := in.pool.QueryRow(ctx, `
		update redrive.queue set risk = $3::text, lease_until = statement_timestamp() + $4::interval
		where event = $1::bigint and lease = $2::bigint
		returning `+postgres.Durable, c.Event, c.entry.lease, c.Route.SideEffects, Lease).Scan(nil)
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrLeaseLost
	}
	return err
}

// Reap takes over the events whose lease has run out.
func (in *Inbox) Reap(ctx context.Context) error {
	var sources []string
	var batch pgx.Batch
	batch.Queue(`select ` + indexedPlans)
	batch.Queue(`select array(select distinct split_part(line, '/', 1) from redrive.queue where lease_until < statement_timestamp())`).
		QueryRow(func(row pgx.Row) error { return row.Scan(&sources) })
	if err := in.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return fmt.Errorf("looking for expired leases: %w", err)
	}
	for _, source := range sources {
		err := in.change(ctx, source, func(c *change) error {
			// The row lock settles the race with a renewal, which does not take the source's lock.
			var expired []*entry
			c.batch.Queue(selectQueued+`where r.lease_until < statement_timestamp() and e.source = $1::text limit $2::int for update of r`,
				source, reapAtOnce).Query(collectEntries(&expired))
			err := c.send(ctx)
			for _, e := range expired {
				c.takeOver(e)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *change) takeOver(e *entry) {
	// No call was sent, or the handler is a function, which rolled back with its worker.
	var r Result
	// A route that this process does not know keeps the event pending for one that does.
	schedule := make([]time.Duration, e.retries+1)
	if e.risk != "" {
		r = Result{Outcome: OutcomeUnknown, Cause: "The worker stopped during the call", Duration: c.now.Sub(e.startedAt.Time)}
		if route := c.in.routeOf(e); route != nil {
			schedule = route.Retry
		}
	}
	c.finish(e, r, e.risk, schedule)
}
