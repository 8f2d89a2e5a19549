package inbox

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"redrive/internal/postgres"
)

// measure is a Status, or one of the flows below.
type measure string

const (
	measureSucceeded measure = "succeeded"
	measureFailure   measure = "failure"
	measureDelay     measure = "delay_ms"
	measureSeen      measure = "seen" // a cause struck again
)

type tallyKey struct {
	kindID  int32
	measure measure
	cause   int64
}

// tally is what one transaction changes in the rollups.
type tally map[tallyKey]int64

func (t tally) add(kindID int32, m measure, cause, amount int64) {
	key := tallyKey{kindID, m, cause}
	if t[key] += amount; t[key] == 0 {
		delete(t, key)
	}
}

func (t tally) queue(batch *pgx.Batch) {
	if len(t) == 0 {
		return
	}
	keys := slices.Collect(maps.Keys(t))
	batch.Queue(`insert into redrive.tallies (kinds, measures, causes, amounts) values ($1::int[], $2::text[], $3::bigint[], $4::bigint[])`,
		column(keys, func(k tallyKey) int32 { return k.kindID }),
		column(keys, func(k tallyKey) string { return string(k.measure) }),
		column(keys, func(k tallyKey) int64 { return k.cause }),
		column(keys, func(k tallyKey) int64 { return t[k] }))
	clear(t)
}

const foldTallies = `
	with taken as (
		delete from redrive.unfolded_tallies returning *
	), parts as (
		select t.kind, t.measure, t.cause, date_trunc('minute', taken.at, 'UTC') as minute, max(taken.at) as at, sum(t.amount) as amount
		from taken, unnest(kinds, measures, causes, amounts) as t (kind, measure, cause, amount)
		group by 1, 2, 3, 4
	), counted as (
		insert into redrive.folded_counts as c (kind, status, cause, n)
		select kind, redrive.measured_status(measure), cause, sum(amount) from parts
		where redrive.measured_status(measure) is not null
		group by 1, 2, 3 having sum(amount) <> 0
		on conflict (kind, status, cause) do update set n = c.n + excluded.n
	), flows as (
		select k.source, k.route, p.* from parts p join redrive.kinds k on k.id = p.kind
		where measure in ('received', 'succeeded', 'failure', 'delay_ms')
	), charted as (
		insert into redrive.activity as a (span, at, source, route, received, succeeded, failures, delay_ms)
		select span, date_trunc(span, minute, 'UTC'), source, route,
		       coalesce(sum(amount) filter (where measure = 'received'), 0), coalesce(sum(amount) filter (where measure = 'succeeded'), 0),
		       coalesce(sum(amount) filter (where measure = 'failure'), 0), coalesce(sum(amount) filter (where measure = 'delay_ms'), 0)
		from flows, unnest(array['minute', 'hour']) as span
		group by 1, 2, 3, 4
		on conflict (span, at, source, route) do update set
			received = a.received + excluded.received, succeeded = a.succeeded + excluded.succeeded,
			failures = a.failures + excluded.failures, delay_ms = a.delay_ms + excluded.delay_ms
	), latest as (
		select source, route, max(at) filter (where measure = 'received') as received,
		       max(at) filter (where measure = 'succeeded') as success, max(at) filter (where measure = 'failure') as failure
		from flows group by 1, 2
	), pulsed as (
		insert into redrive.pulses as p (source, route, last_received_at, last_success_at, last_failure_at)
		table latest
		on conflict (source, route) do update set
			last_received_at = greatest(p.last_received_at, excluded.last_received_at),
			last_success_at = greatest(p.last_success_at, excluded.last_success_at),
			last_failure_at = greatest(p.last_failure_at, excluded.last_failure_at)
	), seen as (
		select cause, max(at) as at from parts where measure in ('seen', 'received') and cause <> 0 group by cause
	), struck as (
		update redrive.causes c
		set last_at = greatest(c.last_at, seen.at),
		    recovered_at = (select success from latest l where (l.source, l.route) = (c.source, c.route) and success > seen.at)
		from seen where c.id = seen.cause
	), recovered as (
		update redrive.causes c set recovered_at = l.success
		from latest l
		where (c.source, c.route) = (l.source, l.route) and c.recovered_at is null and l.success > c.last_at
		  and c.id not in (select cause from seen)
	)
	update redrive.tally_mark set xid = pg_snapshot_xmin(pg_current_snapshot()) where exists (select from parts)`

// Fold moves the tallies into the counts, charts and causes. Counts are exact
// with or without it; it keeps reading them cheap.
func (in *Inbox) Fold(ctx context.Context) error {
	if err := in.flushRejections(ctx); err != nil {
		return err
	}
	return postgres.InTx(ctx, in.pool, func(tx pgx.Tx) error {
		// Lock 0 of its own class: one process folds at a time.
		var batch pgx.Batch
		batch.Queue(`select set_config('jit', 'off', true) from pg_advisory_xact_lock($1::int, 0)`, sourceLockClass+1)
		batch.Queue(foldTallies)
		batch.Queue(`delete from redrive.folded_counts where n = 0`)
		if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
			return fmt.Errorf("folding tallies: %w", err)
		}
		return nil
	})
}

func (in *Inbox) trimRollups(ctx context.Context) error {
	_, err := in.pool.Exec(ctx, `
		with minutes as (delete from redrive.activity where span = 'minute' and at < now() - interval '48 hours'),
		     hours as (delete from redrive.activity where span = 'hour' and at < now() - interval '400 days')
		delete from redrive.rejections where minute < now() - interval '30 days'`)
	return err
}
