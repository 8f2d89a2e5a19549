package inbox

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/config"
	"redrive/internal/postgres"
)

// Ids follow the order of arrival, while rows go in by identity, so that two
// writers with the same events cannot deadlock.
var storeEvents = `
	with arrival as materialized (
		select (select redrive.first_event_id(statement_timestamp())) + nextval('redrive.event_serial') as id,
		       generate_series(1, cardinality($1::text[])) as place, ` + unnest(`
		       source text, account text, event_id text, variant bigint, kind int, object_kind text, object_id text,
		       occurred_at timestamptz, operation uuid, operation_key text, origin text, parent bigint, size int,
		       status text, cause bigint, reason text, line text, lane text, lookups text`) + `
	), stored as (
		insert into redrive.events (id, received_at, occurred_at, variant, parent, kind, size, operation,
		                            source, account, event_id, object_kind, object_id, operation_key, origin)
		select id, statement_timestamp(), occurred_at, variant, nullif(parent, 0), kind, size, operation,
		       source, account, event_id, object_kind, object_id, operation_key, origin
		from arrival order by event_id collate "C", source collate "C", account collate "C", id
		on conflict (event_id, source, account, variant) do nothing
		returning id
	), fresh as not materialized (
		select * from arrival where id = any ((select array_agg(id) from stored)::bigint[])
	), payloads as (
		insert into redrive.payloads (event, lookups, sealed) select id, lookups::bigint[], substr($20::bytea, ($21::int[])[place] + 1, $21[place + 1] - $21[place]) from fresh
	), lookups as (
		insert into redrive.lookups (hash, event) select unnest(lookups::bigint[]), id from fresh
	), queued as (
		insert into redrive.queue (event, cause, position, since, due_at, kind, status, line, lane)
		select id, 0, coalesce(occurred_at, statement_timestamp()), statement_timestamp(), statement_timestamp(),
		       kind, 'ready', line, nullif(lane, '')
		from fresh where status = 'ready'
	), settled as (
		insert into redrive.settled (event, cause, position, settled_at, kind, status, lane, reason)
		select id, cause, coalesce(occurred_at, statement_timestamp()), statement_timestamp(),
		       kind, status::redrive.status, nullif(lane, ''), reason
		from fresh where status <> 'ready'
	), tallied as (
		insert into redrive.tallies (kinds, measures, causes, amounts)
		select array_agg(kind), array_agg(measure), array_agg(cause), array_agg(n)
		from (select kind, unnest(array[status, 'received']) as measure, cause, count(*) as n from fresh group by kind, status, cause) sums
		having count(*) > 0
	)
	select place, id, statement_timestamp() from fresh`

type batchSender interface {
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

func (in *Inbox) storeGroup(ctx context.Context, group []*newcomer) error {
	at, err := store(ctx, in.pool, group)
	if err != nil {
		in.catalog.forget()
		return err
	}
	in.announce(group, at)
	return nil
}

// store inserts a group in one round trip and sets the ids of the events that were new.
func store(ctx context.Context, db batchSender, group []*newcomer) (at time.Time, err error) {
	ids := make([]int64, len(group))
	sealed, ends, release := joinSealed(group)
	defer release()
	var batch pgx.Batch
	batch.Queue(`select ` + postgres.Durable + `, set_config('plan_cache_mode', 'force_generic_plan', true)`)
	batch.Queue(storeEvents,
		column(group, func(n *newcomer) string { return n.Source }),
		column(group, func(n *newcomer) string { return n.Account }),
		column(group, func(n *newcomer) string { return n.EventID }),
		column(group, func(n *newcomer) int64 { return n.Variant }),
		column(group, func(n *newcomer) int32 { return n.kindID }),
		column(group, func(n *newcomer) string { return n.objectKind }),
		column(group, func(n *newcomer) string { return n.objectID }),
		column(group, func(n *newcomer) pgtype.Timestamptz { return n.occurredAt }),
		column(group, func(n *newcomer) pgtype.UUID { return n.operation }),
		column(group, func(n *newcomer) string { return n.operationKey }),
		column(group, func(n *newcomer) string { return string(n.origin) }),
		column(group, func(n *newcomer) int64 { return n.parent }),
		column(group, func(n *newcomer) int { return n.size }),
		column(group, func(n *newcomer) string { return string(n.status) }),
		column(group, func(n *newcomer) int64 { return n.causeID }),
		column(group, func(n *newcomer) string { return n.reason }),
		column(group, (*newcomer).line),
		column(group, func(n *newcomer) string { return laneFor(n.route, n.status, false, n.subject, n.Account) }),
		column(group, func(n *newcomer) string { return arrayLiteral(n.lookups) }),
		sealed, ends,
	).Query(func(rows pgx.Rows) error {
		var place, id int64
		_, err := pgx.ForEachRow(rows, []any{&place, &id, &at}, func() error {
			ids[place-1] = id
			return nil
		})
		return err
	})
	if err := db.SendBatch(ctx, &batch).Close(); err != nil {
		return at, fmt.Errorf("storing events: %w", err)
	}
	for i, n := range group {
		n.id = ids[i]
	}
	return at, nil
}

var joinBuffers = sync.Pool{New: func() any { return new([]byte) }}

// joinSealed lays the payloads end to end. As one value they are copied far less often than as an array.
func joinSealed(group []*newcomer) (joined []byte, ends []int, release func()) {
	if len(group) == 1 {
		return group[0].sealed, []int{0, len(group[0].sealed)}, func() {}
	}
	buffer, _ := joinBuffers.Get().(*[]byte)
	joined, ends = (*buffer)[:0], make([]int, 1, len(group)+1)
	for _, n := range group {
		joined = append(joined, n.sealed...)
		ends = append(ends, len(joined))
	}
	*buffer = joined
	return joined, ends, func() { joinBuffers.Put(buffer) }
}

// announce tells this process's workers, which need not wait for their next poll.
func (in *Inbox) announce(group []*newcomer, at time.Time) {
	var last *config.Route
	for _, n := range group {
		if n.id != 0 && n.status == StatusReady && n.route != last {
			last = n.route
			in.feeds.nudge(n.line(), false, at)
		}
	}
}

func (n *newcomer) line() string {
	if n.route == nil {
		return ""
	}
	return Line(n.Source, n.route.Name)
}

// arrayLiteral exists because an array of arrays must be rectangular.
func arrayLiteral(values []int64) string {
	text := append(make([]byte, 0, 64), '{')
	for i, value := range values {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, value, 10)
	}
	return string(append(text, '}'))
}
