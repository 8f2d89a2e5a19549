package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
)

// kind is a row of redrive.kinds.
type kind struct {
	line
	kindID    int32
	eventType string
}

// run is the events that share a kind, a status and a cause. They lie side by
// side, oldest first, in queue_stream or settled_stream.
type run struct {
	*kind
	status inbox.Status
	cause  int64
	count  int64
}

// Nearly every read starts with this, and one row for each kind costs a fraction of one for each run.
const runsSQL = `
	select k.id, k.source, k.route, k.type, c.statuses, c.causes, c.counts
	from (select kind, array_agg(status::text) as statuses, array_agg(cause) as causes, array_agg(n) as counts
	      from redrive.count_parts group by kind) c
	cross join lateral (select * from redrive.kinds where id = c.kind limit 1) k`

func scanRuns(rows pgx.Rows, scope access.Scope) ([]run, error) {
	var k kind
	var statuses []string
	var causes, counts []int64
	var byKind [][]run
	_, err := pgx.ForEachRow(rows, []any{&k.kindID, &k.source, &k.route, &k.eventType, &statuses, &causes, &counts}, func() error {
		if scope.Has(k.source) {
			shared, parts := new(k), make([]run, len(statuses))
			for i, status := range statuses {
				parts[i] = run{shared, inbox.Status(status), causes[i], counts[i]}
			}
			byKind = append(byKind, sumParts(parts))
		}
		return nil
	})
	return slices.Concat(byKind...), err
}

// sumParts turns one kind's rows of count_parts into its runs, in place.
func sumParts(parts []run) []run {
	order := func(a, b run) int { return cmp.Or(cmp.Compare(a.cause, b.cause), cmp.Compare(a.status, b.status)) }
	slices.SortFunc(parts, order)
	runs := parts[:0]
	for _, part := range parts {
		if last := len(runs) - 1; last >= 0 && order(runs[last], part) == 0 {
			runs[last].count += part.count
		} else {
			runs = append(runs, part)
		}
	}
	return slices.DeleteFunc(runs, func(n run) bool { return n.count <= 0 })
}

// runs returns every run in scope, after sending whatever else is queued.
func (r *reading) runs(ctx context.Context) (runs []run, err error) {
	r.batch.Queue(runsSQL).Query(func(rows pgx.Rows) (err error) {
		runs, err = scanRuns(rows, r.scope)
		return err
	})
	err = r.send(ctx)
	return runs, err
}

// totals is runs summed over the kinds in scope, which is several times cheaper. They have no kind.
func (r *reading) totals(ctx context.Context) (totals []run, err error) {
	var n run
	r.ask(`select status::text, cause, sum(n)::bigint from redrive.count_parts
		where @sel_sources::text[] is null or kind in (select id from redrive.kinds where source = any(@sel_sources::text[]))
		group by status, cause having sum(n) > 0`,
		r.scopeArgs(), []any{(*string)(&n.status), &n.cause, &n.count}, func() { totals = append(totals, n) })
	err = r.send(ctx)
	return totals, err
}

// runsIn is runs for a caller that has a transaction of its own.
func runsIn(ctx context.Context, db postgres.Querier, scope access.Scope) ([]run, error) {
	rows, err := db.Query(ctx, runsSQL)
	if err != nil {
		return nil, fmt.Errorf("read the counts: %w", err)
	}
	return scanRuns(rows, scope)
}

func isPending(n run) bool { return n.status.State() == inbox.Pending }

func unresolved(state inbox.State) bool { return state != inbox.Done && state != inbox.Dismissed }

func total(runs []run) (events int64) {
	for _, n := range runs {
		events += n.count
	}
	return events
}

// countStates has an entry for every state.
func countStates(runs []run) map[inbox.State]int64 {
	states := make(map[inbox.State]int64, len(inbox.States))
	for _, state := range inbox.States {
		states[state] = 0
	}
	for _, n := range runs {
		states[n.status.State()] += n.count
	}
	return states
}
