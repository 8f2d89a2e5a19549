package inbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"redrive/internal/config"
	"redrive/internal/postgres"
)

// The low bits of an id are the event's place in its group. $1 to $14 are in the order of
// insertion; the other arrays are read by place, and only for the events that turn out to be new.
const (
	storeEvents = `
		with stored as (
			insert into redrive.events (id, received_at, source, account, event_id, variant, kind, object_kind, object_id,
			                            occurred_at, operation, operation_key, origin, parent, size)
			values ((select redrive.first_event_id(statement_timestamp()) + nextval('redrive.group_serial')) + unnest($1::int[]),
			        statement_timestamp(), unnest($2::text[]), unnest($3::text[]), unnest($4::text[]), unnest($5::bigint[]),
			        unnest($6::int[]), unnest($7::text[]), unnest($8::text[]), unnest($9::timestamptz[]), unnest($10::uuid[]),
			        unnest($11::text[]), unnest($12::text[]), unnest($13::bigint[]), unnest($14::int[]))
			on conflict (event_id, source, account, variant) do nothing
			returning id, (id % 512)::int + 1 as place, kind, coalesce(occurred_at, received_at) as position
		), payloads as (
			insert into redrive.payloads (event, lookups, sealed)
			select id, ($15::bigint[])[($16::int[])[place] + 1 : $16[place + 1]],
			       substr($17::bytea, ($18::int[])[place] + 1, $18[place + 1] - $18[place])
			from stored
		), lookups as (
			insert into redrive.lookups (hash, event) select unnest($15[$16[place] + 1 : $16[place + 1]]), id from stored
		), queued as (
			insert into redrive.queue (event, cause, position, since, due_at, kind, status, line, lane)
			select id, 0, position, statement_timestamp(), statement_timestamp(), kind, 'ready', ($19::text[])[place], nullif(($20::text[])[place], '')
			from (select * from stored order by id) arrived where ($21::text[])[place] = 'ready'
		), tallied as (
			insert into redrive.tallies (kinds, measures, causes, amounts)
			select array_agg(kind), array_agg(measure), array_agg(cause), array_agg(n)
			from (select kind, unnest(array[$21[place], 'received']) as measure, ($22::bigint[])[place] as cause, count(*) as n
			      from stored group by kind, $21[place], cause) sums
			having count(*) > 0
		)`
	// Setting up an insert costs PostgreSQL more than a few rows do, so this one is left out when it has none.
	storeSettled = `, settled as (
			insert into redrive.settled (event, cause, position, settled_at, kind, status, lane, reason)
			select id, $22[place], position, statement_timestamp(), kind, $21[place]::redrive.status, nullif($20[place], ''), ($23::text[])[place]
			from stored where $21[place] <> 'ready'
		)`
	storeResult = ` select id, statement_timestamp(), ` + postgres.Durable + ` from stored`
)

func (in *Inbox) storeGroup(ctx context.Context, group []*newcomer) error {
	at, err := store(ctx, in.pool, group)
	if err != nil {
		in.catalog.forget()
		return err
	}
	in.announce(group, at)
	return nil
}

// store inserts a group of up to maxGroup in one statement, and sets the ids of the events that were new.
func store(ctx context.Context, db postgres.Querier, group []*newcomer) (at time.Time, err error) {
	buffer, _ := joinBuffers.Get().(*[]byte)
	defer joinBuffers.Put(buffer)
	sealed, sealedEnds := endToEnd(buffer, group, func(n *newcomer) []byte { return n.sealed })
	lookups, lookupEnds := endToEnd(new([]int64), group, func(n *newcomer) []int64 { return n.lookups })
	sql, args := storeEvents+storeResult, append(eventColumnsOf(group),
		append(pgtype.FlatArray[int64]{}, lookups...), lookupEnds, sealed, sealedEnds,
		column(group, (*newcomer).line),
		column(group, func(n *newcomer) string { return laneFor(n.route, n.status, false, n.subject, n.Account) }),
		column(group, func(n *newcomer) string { return string(n.status) }),
		column(group, func(n *newcomer) int64 { return n.causeID }))
	if slices.ContainsFunc(group, func(n *newcomer) bool { return n.status != StatusReady }) {
		sql, args = storeEvents+storeSettled+storeResult, append(args, column(group, func(n *newcomer) string { return n.reason }))
	}

	var id int64
	ids := make([]int64, len(group))
	rows, _ := db.Query(ctx, sql, args...)
	if _, err := pgx.ForEachRow(rows, []any{&id, &at, nil}, func() error {
		ids[id%maxGroup] = id
		return nil
	}); err != nil {
		return at, fmt.Errorf("storing events: %w", err)
	}
	for i, n := range group {
		n.id = ids[i]
	}
	return at, nil
}

// eventColumnsOf puts the rows in the order of their identities, so that two writers with the same events cannot deadlock.
func eventColumnsOf(group []*newcomer) []any {
	places := make(pgtype.FlatArray[int], len(group))
	for i := range places {
		places[i] = i
	}
	slices.SortFunc(places, func(i, j int) int {
		a, b := group[i], group[j]
		return cmp.Or(strings.Compare(a.EventID, b.EventID), strings.Compare(a.Source, b.Source),
			strings.Compare(a.Account, b.Account), cmp.Compare(a.Variant, b.Variant), i-j)
	})
	rows := column(places, func(i int) *newcomer { return group[i] })
	return []any{
		places,
		column(rows, func(n *newcomer) string { return n.Source }),
		column(rows, func(n *newcomer) string { return n.Account }),
		column(rows, func(n *newcomer) string { return n.EventID }),
		column(rows, func(n *newcomer) int64 { return n.Variant }),
		column(rows, func(n *newcomer) int32 { return n.kindID }),
		column(rows, func(n *newcomer) string { return n.objectKind }),
		column(rows, func(n *newcomer) string { return n.objectID }),
		column(rows, func(n *newcomer) pgtype.Timestamptz { return n.occurredAt }),
		column(rows, func(n *newcomer) pgtype.UUID { return n.operation }),
		column(rows, func(n *newcomer) string { return n.operationKey }),
		column(rows, func(n *newcomer) string { return string(n.origin) }),
		column(rows, func(n *newcomer) pgtype.Int8 { return pgtype.Int8{Int64: n.parent, Valid: n.parent != 0} }),
		column(rows, func(n *newcomer) int { return n.size }),
	}
}

var joinBuffers = sync.Pool{New: func() any { return new([]byte) }}

// endToEnd joins one part of each event. An array of arrays would have to be rectangular,
// and an array of payloads is copied far more often than one value.
func endToEnd[T any](buffer *[]T, group []*newcomer, part func(*newcomer) []T) (joined []T, ends pgtype.FlatArray[int]) {
	if len(group) == 1 {
		return part(group[0]), []int{0, len(part(group[0]))} // it may be huge
	}
	joined, ends = (*buffer)[:0], make([]int, 1, len(group)+1)
	for _, n := range group {
		joined = append(joined, part(n)...)
		ends = append(ends, len(joined))
	}
	*buffer = joined
	return joined, ends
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
