package inbox

import (
	"context"
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/postgres"
)

// Erasure is a person's order to remove what events of one source say about a
// customer. The caller has checked the permission.
type Erasure struct {
	Source string
	Events []int64 // about a thousand at most
	Actor  audit.Actor
	Reason string
	// Within, if set, adds the caller's own writes to the same transaction.
	Within func(ctx context.Context, tx postgres.Tx, erased []int64) error
}

// Erase removes the contents of those events that are done or dismissed, records
// each in the trail, and returns them. Their rows are kept: without one, an
// event that came again would be stored as new.
func (in *Inbox) Erase(ctx context.Context, order Erasure) ([]int64, error) {
	var erased []int64
	err := in.change(ctx, order.Source, func(c *change) error {
		entries, err := c.load(ctx, order.Events)
		if err != nil {
			return err
		}
		for _, id := range order.Events {
			e := entries[id]
			delete(entries, id) // an event named twice is erased once
			if e == nil || e.status != StatusDone && e.status != StatusDismissed {
				continue
			}
			record := e.record(order.Actor, audit.Erase)
			record.Reason = order.Reason
			stateEffects(record, config.None)
			c.records, erased = append(c.records, record), append(erased, id)
		}
		c.dropPayloads(erased)
		c.dropDiagnostics(erased)
		c.dropPatterns(c.now)
		if err := c.send(ctx); err != nil || order.Within == nil {
			return err
		}
		return order.Within(ctx, c.tx, erased)
	})
	if err != nil {
		return nil, err
	}
	return erased, nil
}

// dropPayloads removes payloads, and with them the lookup entries that they name.
func (c *change) dropPayloads(events []int64) {
	c.batch.Queue(`
		with gone as (delete from redrive.payloads where event = any ($1::bigint[]) returning event, lookups)
		delete from redrive.lookups where ctid = any (array(
			select (select ctid from redrive.lookups l where (l.hash, l.event) = (named.hash, gone.event))
			from gone, unnest(gone.lookups) as named (hash)))`, events)
}

// dropDiagnostics removes what attempts hold of a payload: the handler's words, and what a refetch found changed.
func (c *change) dropDiagnostics(events []int64) {
	c.batch.Queue(`
		update redrive.attempts set diagnostic = null, changes = null
		where event = any ($1::bigint[]) and (diagnostic is not null or changes is not null)`, events)
}

// dropPatterns removes the handler's words from the source's causes that no unresolved event has, and that
// were last seen by the given time. They would otherwise outlive the diagnostics that they were taken from.
func (c *change) dropPatterns(seenBy time.Time) {
	c.batch.Queue(`
		update redrive.causes set pattern = ''
		where source = $1::text and pattern <> '' and last_at <= $2::timestamptz
		  and id <> all (array(select cause from redrive.counts where status not in ('done', 'dismissed')))`, c.source, seenBy)
}
