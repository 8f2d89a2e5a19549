package review

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/inbox"
)

// Delays says, for each route and reason, what is waiting, why, since when, and who owns it.
// It never estimates when the wait will end.
func (s *Service) Delays(ctx context.Context, p *access.Principal) (DelayList, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (DelayList, error) {
		runs, err := r.runs(ctx)
		if err != nil {
			return DelayList{}, err
		}
		summaries := map[int64]string{}
		var id int64
		var summary string
		r.ask(`select id, summary from redrive.causes where id = any(@ids::bigint[])`,
			pgx.NamedArgs{"ids": causesOf(where(runs, isPending))}, []any{&id, &summary}, func() { summaries[id] = summary })
		waits, err := r.waits(ctx, runs)
		if err != nil {
			return DelayList{}, err
		}
		states := countStates(runs)
		list := DelayList{At: r.now, Pending: states[inbox.Pending], Failed: states[inbox.Failed], Delays: r.delays(waits, summaries)}
		for i := range list.Delays {
			oldest := &list.Delays[i].Oldest
			r.ask(`select event_id from redrive.events where id = @id::bigint`, pgx.NamedArgs{"id": oldest.ID}, []any{&oldest.EventID}, nil)
		}
		err = r.send(ctx)
		return list, err
	})
}

// waiter is a pending event.
type waiter struct {
	oldest int64
	since  time.Time
	dueAt  *time.Time
}

// wait is a pending run and the event that was received first: in it, or in its whole backlog.
type wait struct {
	run
	waiter
}

// Every event passes through ready and running, so under an old snapshot the oldest of
// a short run lies behind a long stretch of dead entries. It is found from the other end.
const flowing = `(r.status in ('ready', 'running') and r.cause = 0 and r.size <= 200)`

var oldestOfRunsSQL = `
	select r.place, q.event, q.since, q.due_at
	from ` + givenRuns + ` cross join lateral (
		(select event, since, due_at from redrive.queue where not ` + flowing + ` and ` + oldestOfRun + `)
		union all
		(select event, since, due_at from redrive.queue where ` + flowing + ` and ` + inRun + ` and cause between r.cause and r.cause
		 order by cause desc, event desc offset r.size - 1 limit 1)) q`

// waits returns a wait for each pending run, after sending whatever else is queued.
func (r *reading) waits(ctx context.Context, runs []run) ([]wait, error) {
	runs = where(runs, isPending)
	skimmed, err := r.skimOldest(ctx, runs)
	if err != nil {
		return nil, err
	}
	waits := make([]wait, 0, len(runs))
	var unknown []run
	for _, n := range runs {
		if first, found := skimmed[backlog{n.line, n.status}]; found {
			waits = append(waits, wait{n, first})
		} else {
			unknown = append(unknown, n)
		}
	}
	var place int
	var w waiter
	r.ask(oldestOfRunsSQL, runArgs(unknown), []any{&place, &w.oldest, &w.since, &w.dueAt}, func() {
		waits = append(waits, wait{unknown[place-1], w})
	})
	err = r.send(ctx)
	return waits, err
}

func (r *reading) delays(waits []wait, summaries map[int64]string) []Delay {
	type key struct {
		line
		DelayKind
	}
	groups := map[key][]wait{}
	for _, w := range waits {
		k := key{w.line, r.delayKind(w.line, w.status)}
		groups[k] = append(groups[k], w)
	}
	delays := []Delay{}
	for k, group := range groups {
		delays = append(delays, r.delay(k.line, k.DelayKind, group, summaries))
	}
	slices.SortFunc(delays, func(a, b Delay) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Oldest.ID, b.Oldest.ID))
	})
	return delays
}

func (r *reading) delay(at line, kind DelayKind, group []wait, summaries map[int64]string) Delay {
	first := slices.MinFunc(group, func(a, b wait) int { return a.since.Compare(b.since) })
	d := Delay{
		Source: at.source, Route: at.route, Owner: r.owner(at.source, at.route), Kind: kind,
		Since: first.since, Late: r.late(at, first.since), Oldest: EventRef{ID: first.oldest},
		Filter: Filter{State: inbox.Pending, Source: at.source, Route: at.route},
	}
	byCause := map[int64]int64{}
	for _, w := range group {
		d.Count += w.count
		if w.cause == 0 {
			continue
		}
		if byCause[w.cause] += w.count; byCause[w.cause] > byCause[d.Cause] {
			d.Cause = w.cause
		}
	}
	cause := summaries[d.Cause]
	if rest, isSentence := strings.CutPrefix(cause, "The "); isSentence {
		cause = "the " + rest
	}
	if len(byCause) > 1 {
		cause = "most often: " + cause
	}
	if kind == DelayPaused || kind == DelayNoWorker {
		d.Why = r.whyStopped(at, kind)
	} else {
		d.Why, d.Filter.Status = delayClauses[kind], first.status
	}
	switch kind {
	case DelayRetry, DelayProvider:
		d.Why, d.NextAttemptAt = d.Why+aside(cause), first.dueAt
	case DelayOrder, DelayOperation:
		d.Why += aside(cause)
	default:
	}
	d.Sentence = d.sentence(r.now)
	return d
}

var delayClauses = map[DelayKind]string{
	DelayQueued:    "no worker is free yet",
	DelayRunning:   "the handler has not answered yet",
	DelayRetry:     "the last attempt did not succeed",
	DelayProvider:  "the provider's current state cannot be read",
	DelayOrder:     "an earlier event of the same object must go first",
	DelayOperation: "another event may already have carried out the same operation",
}

func (d Delay) sentence(now time.Time) Sentence {
	verb, oldest := " are waiting, the oldest since ", "the oldest"
	if d.Count == 1 {
		verb, oldest = " has been waiting since ", "it"
	}
	s := say(counted(d.Count, "event", "events"), " on ", d.Route, verb).at(d.Since).say(", because ", d.Why)
	switch {
	case d.NextAttemptAt == nil:
	case d.NextAttemptAt.After(now):
		s = s.say("; ", oldest, " is tried again at ").at(*d.NextAttemptAt)
	default:
		s = s.say("; the next try is due now")
	}
	return s.say("; the owner is ", fullStop(d.Owner))
}

// late reports whether a wait is past the route's threshold. Any wait is, on a route that is gone.
func (r *reading) late(at line, since time.Time) bool {
	route := r.route(at.source, at.route)
	return route == nil || route.AlertAfter > 0 && r.now.Sub(since) > route.AlertAfter
}
