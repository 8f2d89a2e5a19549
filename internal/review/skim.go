package review

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"redrive/internal/inbox"
)

// Looking into a run costs an index probe, and reading the next event in id order a tenth of that.
// So a read over many runs first skims a bounded stretch of events, which mostly holds its answer.

func newestIn(table, wanted string) string {
	return `(select event, kind, status, cause from redrive.` + table + `
		where ` + wanted + ` and event < ` + idBefore + ` and event >= ` + idFrom + ` order by event desc limit @sel_reach::int)`
}

// The last event within reach comes back even if it does not match, as a sign that there may be more.
var skimNewestSQL = `
	select event, matches, last from (
		select event, ` + inRunSets + ` as matches, row_number() over (rows unbounded preceding) = @sel_reach::int as last from (
			select * from (` + newestIn(`queue`, `@sel_queue::bool`) + ` union all ` + newestIn(`settled`, `@sel_settled::bool`) + `) newest
			order by event desc limit @sel_reach::int) reached) tested
	where matches or last limit @sel_limit::int`

// skimNewest looks among as many of the window's newest events as there are runs, and reports whether that was enough.
func (r *reading) skimNewest(ctx context.Context, runs []run, f Filter, w window) (ids []int64, whole bool, err error) {
	var id int64
	var matches, last bool
	r.ask(skimNewestSQL, merged(w.args(f), runSetArgs(runs), pgx.NamedArgs{
		"sel_reach": len(runs), "sel_queue": slices.ContainsFunc(runs, isPending),
		"sel_settled": slices.ContainsFunc(runs, func(n run) bool { return !isPending(n) }),
	}), []any{&id, &matches, &last}, func() {
		if matches {
			ids = append(ids, id)
		}
	})
	err = r.send(ctx)
	return ids, len(ids) == w.limit || !last, err
}

// oldestReach is how many of the oldest pending events are skimmed, if there are more runs than that.
const oldestReach = 128

// backlog is the pending events of one line that share a status.
type backlog struct {
	line
	status inbox.Status
}

// skimOldest returns the longest waiter of those backlogs that it can be sure of.
func (r *reading) skimOldest(ctx context.Context, runs []run) (map[backlog]waiter, error) {
	found, seen := map[backlog]waiter{}, map[backlog]bool{}
	if len(runs) <= oldestReach {
		return found, nil
	}
	lines := map[int32]line{}
	for _, n := range runs {
		lines[n.kindID] = n.line
	}
	var kindID int32
	var status inbox.Status
	var w waiter
	var sinceReceipt bool
	r.ask(`select kind, status::text, event, since, due_at, redrive.first_event_id(since) <= event from redrive.queue order by event limit @reach::int`,
		pgx.NamedArgs{"reach": oldestReach}, []any{&kindID, (*string)(&status), &w.oldest, &w.since, &w.dueAt, &sinceReceipt}, func() {
			// An event that was replayed has waited less long than a newer one may have.
			at := backlog{lines[kindID], status}
			if sinceReceipt && !seen[at] {
				found[at] = w
			}
			seen[at] = true
		})
	return found, r.send(ctx)
}
