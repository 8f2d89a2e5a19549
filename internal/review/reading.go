package review

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/inbox"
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
func (s *Service) view[T any](ctx context.Context, p *access.Principal, look func(context.Context, *reading) (T, error)) (T, error) {
	scope, err := scopeOf(p, config.EventsView)
	if err != nil {
		var none T
		return none, err
	}
	return s.read(ctx, scope, look)
}

func (s *Service) read[T any](ctx context.Context, scope access.Scope, look func(context.Context, *reading) (T, error)) (result T, err error) {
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
		SideEffects: route.SideEffects, Effect: route.Effect, Pause: r.pauses[name], NoRefetch: inbox.WhyNoRefetch(route),
	}
}

// line is a route of a source, or with no route, the source's unrouted events.
type line struct{ source, route string }

func (l line) String() string { return inbox.Line(l.source, l.route) }

func where[T any](items []T, keep func(T) bool) []T {
	kept := make([]T, 0, len(items))
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
