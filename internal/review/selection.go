package review

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
)

// The queries here name an index by asking for its order. That is why they say
// "between x and x" and compare rows: after "= x" a column drops out of the order,
// and the primary key would do as well as the index meant.

const (
	idBefore = `least(@sel_before::bigint, redrive.first_event_id(@sel_to::timestamptz))`
	idFrom   = `greatest(@sel_from_id::bigint, redrive.first_event_id(@sel_from::timestamptz))`

	givenRuns = `unnest(@sel_kinds::int[], @sel_statuses::text[]::redrive.status[], @sel_causes::bigint[], @sel_sizes::bigint[])
		with ordinality as r (kind, status, cause, size, place)`
	inRun       = `kind > 0 and kind = r.kind and status = r.status` // the stream indexes are partial
	oldestOfRun = inRun + ` and cause between r.cause and r.cause order by cause, event limit 1`
	inRunSets   = `status::text = any(@sel_statuses::text[]) and cause = any(@sel_causes::bigint[]) and kind = any(@sel_kinds::int[])`
)

// inBothTables runs a query on whichever of queue and settled holds the run r.
func inBothTables(columns, rest string) string {
	return `((select ` + columns + ` from redrive.queue where r.status < 'done' and ` + rest + `) union all
		(select ` + columns + ` from redrive.settled where r.status >= 'done' and ` + rest + `))`
}

// newestOfRun reads the run r backwards from idBefore. It stops at the run's last
// event, beyond which lie the dead entries that an old snapshot keeps.
func newestOfRun(limit string) string {
	return inBothTables(`event`, inRun+` and cause >= r.cause and (cause, event) < (r.cause, (select `+idBefore+`))
		order by cause desc, event desc limit least(r.size, `+limit+`)`)
}

// A page can draw only on the runs whose newest events are the newest, and the
// run in tenth place has nine events ahead of it.
var mergeRunsSQL = `
	with heads as materialized (
		select *, row_number() over () - 1 as ahead from (
			select r.kind, r.status, r.cause, r.size from ` + givenRuns + ` cross join lateral ` + newestOfRun(`1`) + ` head
			where head.event >= (select ` + idFrom + `) order by head.event desc limit @sel_limit::int) best)
	select e.event from heads r cross join lateral ` + newestOfRun(`@sel_limit::int - r.ahead`) + ` e
	where e.event >= (select ` + idFrom + `) order by e.event desc limit @sel_limit::int`

const allEventsSQL = `select id from redrive.events where id < ` + idBefore + ` and id >= ` + idFrom + ` order by id desc limit @sel_limit::int`

// stateOf selects columns from the event's one row in queue or settled.
func stateOf(id, queueColumns, settledColumns string) string {
	byID := ` where event = ` + id + `)`
	return `((select ` + queueColumns + ` from redrive.queue` + byID + ` union all
		(select ` + settledColumns + ` from redrive.settled` + byID + ` limit 1)`
}

// matching selects, newest first, the events with a value in an index on (column, id) that pass a test.
func matching(table, column, id, value, test string) string {
	return `(select ` + id + ` as event from redrive.` + table + ` c
		where c.` + column + ` >= ` + value + ` and (c.` + column + `, ` + id + `) < (` + value + `, ` + idBefore + `) and ` + test + `
		order by c.` + column + ` desc, ` + id + ` desc limit @sel_limit::int)`
}

// termSQL selects the events that a term names, if they pass a test on their id, and those of more branches.
func termSQL(test func(id string) string, more ...string) string {
	branches := []string{
		`(select id as event from (select id from redrive.events where event_id between @sel_term::text and @sel_term::text order by event_id offset 0) c
			where c.id < ` + idBefore + ` and ` + test(`c.id`) + `)`,
		matching(`events`, `object_id`, `c.id`, `@sel_term::text`, `c.object_id <> '' and `+test(`c.id`)),
		matching(`events`, `operation`, `c.id`, `@sel_operation::uuid`, test(`c.id`)),
	}
	return `select event from (` + strings.Join(append(branches, more...), ` union `) + `) found where event >= ` + idFrom
}

// withLookup selects the events in scope that have a lookup value.
func withLookup(hash string) string {
	return matching(`lookups`, `hash`, `c.event`, hash, inGivenSources(`c.event`))
}

func inGivenRuns(id string) string {
	return `(select ` + inRunSets + ` from ` + stateOf(id, `kind, status, cause`, `kind, status, cause`) + ` state)`
}

func inGivenSources(id string) string {
	return `(@sel_sources::text[] is null or (select source = any(@sel_sources::text[]) from redrive.events e where e.id = ` + id + `))`
}

const newestFirst = ` order by event desc limit @sel_limit::int`

var (
	searchSQL = termSQL(inGivenRuns)

	wholeRunsSQL = `select e.event from ` + givenRuns + ` cross join lateral ` + inBothTables(`event`,
		inRun+` and cause = r.cause and event < `+idBefore+` and event >= `+idFrom+` offset 0`) + ` e`
)

// window is a range of event ids, and how many of the newest in it are wanted.
type window struct {
	from, before int64
	limit        int
}

func newest(limit int) window { return window{before: math.MaxInt64, limit: limit} }

var everything = newest(math.MaxInt32)

func (w window) args(f Filter) pgx.NamedArgs {
	return pgx.NamedArgs{
		"sel_from_id": w.from, "sel_before": w.before, "sel_limit": w.limit,
		"sel_from": idTime(f.From), "sel_to": idTime(f.To),
	}
}

// idTime keeps a time within the years that an event's id can express. No time is null.
func idTime(t time.Time) *time.Time {
	earliest, latest := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2089, 1, 1, 0, 0, 0, 0, time.UTC)
	switch {
	case t.IsZero():
		return nil
	case t.Before(earliest):
		return &earliest
	case t.After(latest):
		return &latest
	}
	return &t
}

func runArgs(runs []run) pgx.NamedArgs {
	kinds, statuses, causes := runColumns(runs)
	sizes := make([]int64, len(runs))
	for i, n := range runs {
		sizes[i] = n.count
	}
	return pgx.NamedArgs{"sel_kinds": kinds, "sel_statuses": statuses, "sel_causes": causes, "sel_sizes": sizes}
}

// runSetArgs gives each column's distinct values, which is enough for the runs of a
// filter: it tests kind, status and cause apart.
func runSetArgs(runs []run) pgx.NamedArgs {
	kinds, statuses, causes := runColumns(runs)
	return pgx.NamedArgs{"sel_kinds": sortedSet(kinds), "sel_statuses": sortedSet(statuses), "sel_causes": sortedSet(causes)}
}

func runColumns(runs []run) (kinds []int32, statuses []string, causes []int64) {
	kinds, statuses, causes = make([]int32, len(runs)), make([]string, len(runs)), make([]int64, len(runs))
	for i, n := range runs {
		kinds[i], statuses[i], causes[i] = n.kindID, string(n.status), n.cause
	}
	return kinds, statuses, causes
}

func (s *Service) termArgs(term string) pgx.NamedArgs {
	return pgx.NamedArgs{"sel_term": inbox.Storable(term), "sel_operation": s.vault.OperationHash(term)}
}

func merged(sets ...pgx.NamedArgs) pgx.NamedArgs {
	all := pgx.NamedArgs{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// newest finds the newest events of a filter's runs that match its query and times, after sending whatever else is queued.
func (r *reading) newest(ctx context.Context, runs []run, f Filter, w window) (ids []int64, err error) {
	if f.Query == "" && len(runs) > w.limit {
		if ids, whole, err := r.skimNewest(ctx, runs, f, w); whole || err != nil {
			return ids, err
		}
	}
	switch {
	case len(runs) == 0:
	case f.Query != "":
		r.askIDs(searchSQL+newestFirst, merged(w.args(f), runSetArgs(runs), r.termArgs(f.Query)), &ids)
	default:
		r.askIDs(mergeRunsSQL, merged(w.args(f), runArgs(runs)), &ids)
	}
	err = r.send(ctx)
	return ids, err
}

func (r *reading) askIDs(sql string, args pgx.NamedArgs, ids *[]int64) {
	var id int64
	r.ask(sql, args, []any{&id}, func() { *ids = append(*ids, id) })
}

// selectAll returns a query, to embed, for the ids of all that a clean filter matches.
// Its one column is "event", in no order, and its arguments' names start with "sel_".
func (s *Service) selectAll(ctx context.Context, db postgres.Querier, scope access.Scope, f Filter) (string, pgx.NamedArgs, error) {
	runs, err := runsIn(ctx, db, scope)
	if runs = where(runs, f.matches); f.Query != "" {
		return searchSQL, merged(everything.args(f), runSetArgs(runs), s.termArgs(f.Query)), err
	}
	return wholeRunsSQL, merged(everything.args(f), runArgs(runs)), err
}

// sourcesArg is null for every source.
func sourcesArg(scope access.Scope) []string {
	if scope.All {
		return nil
	}
	return append([]string{}, scope.Sources...)
}

// inScope tests the column "source" against the argument sel_sources.
const inScope = `(@sel_sources::text[] is null or source = any(@sel_sources::text[]))`

func (r *reading) scopeArgs() pgx.NamedArgs { return pgx.NamedArgs{"sel_sources": sourcesArg(r.scope)} }

// sortedSet is never nil, which a query would take for null.
func sortedSet[T cmp.Ordered](values []T) []T {
	set := map[T]bool{}
	for _, value := range values {
		set[value] = true
	}
	return append([]T{}, slices.Sorted(maps.Keys(set))...)
}
