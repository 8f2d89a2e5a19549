package review

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
)

const readTimeout = 10 * time.Second

// pinnedPlans leaves the planner one way to run each query here: nested loops over the only
// index that gives the order asked for. Statistics are at their most wrong just after an
// outage has filled the queue, which is when people open the console.
const pinnedPlans = `set local jit = off; set local max_parallel_workers_per_gather = 0;
	set local enable_seqscan = off; set local enable_bitmapscan = off; set local enable_sort = off;
	set local enable_incremental_sort = off; set local enable_hashjoin = off; set local enable_mergejoin = off;
	set local enable_memoize = off; set local plan_cache_mode = force_generic_plan`

const beginReading = `begin isolation level repeatable read read only;
	set local statement_timeout = '10s'; set local idle_in_transaction_session_timeout = '10s'; ` + pinnedPlans

// reading is one snapshot of the database as one scope sees it. Queries are
// queued, and travel together when send is called.
type reading struct {
	*Service
	db    pgx.Tx
	batch *pgx.Batch
	scope access.Scope

	// Set by the first send.
	now     time.Time
	pauses  map[string]*Pause // by route
	workers map[string]int    // live ones, by line
}

// view runs look on what p may see. It holds a connection, so look must not use the pool.
func view[T any](ctx context.Context, s *Service, p *access.Principal, look func(context.Context, *reading) (T, error)) (T, error) {
	scope, err := scopeOf(p, config.EventsView)
	if err != nil {
		var none T
		return none, err
	}
	return read(ctx, s, scope, look)
}

func read[T any](ctx context.Context, s *Service, scope access.Scope, look func(context.Context, *reading) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err = pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{BeginQuery: beginReading}, func(tx pgx.Tx) (err error) {
		r := &reading{Service: s, db: tx, batch: &pgx.Batch{}, scope: scope}
		r.askLines()
		result, err = look(ctx, r)
		return err
	})
	return result, err
}

// ask queues a query. Each row is scanned into fields, and then each is called, if given.
func (r *reading) ask(sql string, args pgx.NamedArgs, fields []any, each func()) {
	r.batch.Queue(sql, args).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, fields, func() error {
			if each != nil {
				each()
			}
			return nil
		})
		return err
	})
}

// send runs the queued queries in one round trip.
func (r *reading) send(ctx context.Context) error {
	batch := r.batch
	if batch.Len() == 0 {
		return nil
	}
	r.batch = &pgx.Batch{}
	if err := r.db.SendBatch(ctx, batch).Close(); err != nil {
		return fmt.Errorf("read the inbox: %w", err)
	}
	return nil
}

func (r *reading) askLines() {
	r.pauses, r.workers = map[string]*Pause{}, map[string]int{}
	r.ask(`select now()`, nil, []any{&r.now}, nil)

	var name string
	var pause Pause
	r.ask(`select name, paused_at, paused_by, pause_reason from redrive.routes where paused_at is not null`,
		nil, []any{&name, &pause.At, &pause.By, &pause.Reason}, func() { r.pauses[name] = new(pause) })
	r.ask(`select unnest(lines) from redrive.workers where alive_until > now()`,
		nil, []any{&name}, func() { r.workers[name]++ })
}

// routeInfo is nil for a route that is not configured.
func (r *reading) routeInfo(source, name string) *RouteInfo {
	route := r.route(source, name)
	if route == nil {
		return nil
	}
	return &RouteInfo{
		Name: name, Source: source, Owner: r.owner(source, name), Ordering: route.Ordering,
		SideEffects: route.SideEffects, Effect: route.Effect, Pause: r.pauses[name],
	}
}

// line is a route of a source, or with no route, the source's unrouted events.
type line struct{ source, route string }

func (l line) String() string { return inbox.Line(l.source, l.route) }

// run is the events that share a kind, a status and a cause. They lie side by
// side, oldest first, in queue_stream or settled_stream.
type run struct {
	line
	eventType string
	kind      int32
	status    inbox.Status
	cause     int64
	count     int64
}

const runsSQL = `
	select k.source, k.route, k.type, c.kind, c.status::text, c.cause, c.n
	from redrive.counts c
	cross join lateral (select * from redrive.kinds where id = c.kind order by id limit 1) k
	where c.n > 0`

func (n *run) fields() []any {
	return []any{&n.source, &n.route, &n.eventType, &n.kind, (*string)(&n.status), &n.cause, &n.count}
}

// runs returns every run in scope, after sending whatever else is queued.
func (r *reading) runs(ctx context.Context) ([]run, error) {
	var runs []run
	var n run
	r.ask(runsSQL, nil, n.fields(), func() {
		if r.scope.Has(n.source) {
			runs = append(runs, n)
		}
	})
	err := r.send(ctx)
	return runs, err
}

// runsIn is runs for a caller that has a transaction of its own.
func runsIn(ctx context.Context, db postgres.Querier, scope access.Scope) ([]run, error) {
	rows, _ := db.Query(ctx, runsSQL) // its error comes with the rows
	runs, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (n run, err error) {
		err = row.Scan(n.fields()...)
		return n, err
	})
	return where(runs, func(n run) bool { return scope.Has(n.source) }), err
}

func where[T any](items []T, keep func(T) bool) []T {
	kept := []T{}
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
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
