package inbox

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/postgres"
)

// sourceLockClass keeps these advisory locks apart from an application's own.
const sourceLockClass = 0x52447276

// change is one transaction's work on the events of one source. It gathers
// transitions in memory and sends them in as few round trips as it can.
type change struct {
	in     *Inbox
	tx     postgres.Tx
	source string
	now    time.Time // by the database's clock; set by the first send
	batch  *pgx.Batch

	moved    []*entry
	attempts []attempt
	causes   map[cause]int64
	holds    []hold
	marks    map[string]laneMark
	records  []*audit.Record
	tally    tally
}

// change runs work under the source's lock and commits it.
func (in *Inbox) change(ctx context.Context, source string, work func(*change) error) error {
	return postgres.InPipelinedTx(ctx, in.pool, func(tx postgres.Tx, first *pgx.Batch) error {
		c := in.look(tx, first, source).lock()
		if err := work(c); err != nil {
			return err
		}
		if err := c.flush(ctx); err != nil {
			return err
		}
		c.batch.Queue(`commit`)
		return c.send(ctx)
	})
}

// lock queues the taking of the source's lock, ahead of whatever is read first.
func (c *change) lock() *change {
	c.batch.Queue(`select clock_timestamp() from pg_advisory_xact_lock($1::int, $2::int)`,
		sourceLockClass, crc32.ChecksumIEEE([]byte(c.source))>>1,
	).QueryRow(func(row pgx.Row) error { return row.Scan(&c.now) })
	return c
}

// look starts a change. Without the lock it may only read.
func (in *Inbox) look(tx postgres.Tx, first *pgx.Batch, source string) *change {
	c := &change{
		in: in, tx: tx, source: source, batch: first,
		causes: map[cause]int64{}, marks: map[string]laneMark{}, tally: tally{},
	}
	c.batch.Queue(`select ` + indexedPlans)
	return c
}

func (c *change) send(ctx context.Context) error {
	if c.batch.Len() == 0 {
		return nil
	}
	batch := c.batch
	c.batch = &pgx.Batch{}
	if err := c.tx.SendBatch(ctx, batch).Close(); err != nil {
		return fmt.Errorf("changing events of %s: %w", c.source, err)
	}
	return nil
}

// load reads the source's events by id.
func (c *change) load(ctx context.Context, ids []int64) (map[int64]*entry, error) {
	var entries []*entry
	c.batch.Queue(selectQueued+`where r.event = any ($1::bigint[]) union all `+selectSettled+`where r.event = any ($1::bigint[])`, ids).
		Query(collectEntries(&entries))
	if err := c.send(ctx); err != nil {
		return nil, err
	}
	byID := make(map[int64]*entry, len(entries))
	for _, e := range entries {
		if e.Source == c.source {
			byID[e.id] = e
		}
	}
	return byID, nil
}

// move gives an event its next status; only a ready, retry or provider status has a due time.
// An event is moved at most once between two saves.
func (c *change) move(e *entry, status Status, dueAt time.Time) {
	if status.State() != e.stored.status.State() || e.effect != e.stored.effect {
		e.revision++
	}
	e.status, e.dueAt = status, moment(dueAt)
	if status != StatusRunning {
		e.lease, e.risk, e.startedAt = 0, "", moment(time.Time{})
	}
	if status == StatusDone {
		e.cause = 0
	}
	if status != StatusDismissed {
		e.restoreTo = ""
	}
	c.moved = append(c.moved, e)
}

// blame files an event under a cause.
func (c *change) blame(e *entry, class CauseClass, summary, pattern string) {
	why := c.in.catalog.bounded(cause{source: e.Source, route: e.route, class: class, summary: summary, pattern: pattern})
	if c.causes[why] == 0 {
		c.causes[why] = why.id()
	}
	e.cause, e.reason = c.causes[why], summary
	c.tally.add(e.kindID, measureSeen, e.cause, 1)
}

// endRequest appends to the trail how the event's request, if any, ended.
func (c *change) endRequest(e *entry, outcome Outcome) {
	if e.request == nil {
		return
	}
	record := e.record(audit.System, audit.Outcome)
	record.Request, record.Batch, record.Outcome = e.request.Seq, e.request.Batch, string(outcome)
	stateEffects(record, e.request.SideEffects)
	if outcome == OutcomeWithdrawn || outcome == OutcomeRouteChanged {
		record.ExternalSideEffects = false
	}
	c.records = append(c.records, record)
	e.request = nil
}

// appendRecords gives the records gathered so far their sequence numbers.
func (c *change) appendRecords(ctx context.Context) error {
	if len(c.records) == 0 {
		return nil
	}
	// The chain's lock comes after every other.
	if err := c.send(ctx); err != nil {
		return err
	}
	records := c.records
	c.records = nil
	return c.in.trail.Append(ctx, c.tx, records...)
}

// close writes everything out, for a caller with more to do in the transaction.
func (c *change) close(ctx context.Context) error {
	if err := c.flush(ctx); err != nil {
		return err
	}
	return c.send(ctx)
}

// flush leaves its last statements queued, so that the commit can travel with them.
func (c *change) flush(ctx context.Context) error {
	// Waking adds to the tally, which therefore has to wait for its answer.
	if waking := c.save(); waking {
		if err := c.send(ctx); err != nil {
			return err
		}
	}
	c.tally.queue(c.batch)
	return c.appendRecords(ctx)
}
