package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/inbox"
)

// heldSlice is how many held items one turn looks at. There may be any number, so turns take them in rotation.
const heldSlice = 500

const whyEndedUntried = "Its request ended without an attempt: someone dismissed it or marked it done, or its route changed."

// itemPlace is a position among a batch's items of one state.
type itemPlace struct{ route, ordinal int32 }

// survey is how a batch's outstanding requests stand.
type survey struct {
	moves     []itemMove
	unstarted []batchItem  // as they are once the moves are made
	routes    []routeState // by the batch's routes
	streak    int
	fatal     string // the cause of the failure that made the streak too long
	waits     []string
}

// routeState is how one of a batch's routes stands.
type routeState struct {
	paused, unstaffed bool
	hasWaiting        bool
	queued            int // requests that need only a worker
	inLine            int // requests that wait their turn behind one that is moving
	deferred          int // requests that wait for the provider
}

// stuck is how many of the route's requests no worker can end at present.
func (r routeState) stuck() int {
	if r.paused || r.unstaffed {
		return r.queued + r.deferred
	}
	return r.deferred
}

func (t *turn) survey(ctx context.Context) (*survey, error) {
	return t.read(ctx, access.Scope{All: true}, func(ctx context.Context, r *reading) (*survey, error) {
		seen := &survey{routes: make([]routeState, len(t.b.routes)), streak: t.b.pacing.Streak, waits: []string{}}
		var index int
		r.ask(`SELECT r.route FROM generate_series(0, @routes::int - 1) AS r (route), LATERAL (
				SELECT FROM redrive.batch_items WHERE (batch, state, route) = (@batch::bigint, 'waiting', r.route) ORDER BY ordinal LIMIT 1) next`,
			pgx.NamedArgs{"batch": t.b.ID, "routes": len(t.b.routes)}, []any{&index}, func() { seen.routes[index].hasWaiting = true })
		if t.b.Outstanding > 0 {
			t.askItems(r, seen)
		}
		if err := r.send(ctx); err != nil || !t.b.Action.RunsHandler() {
			return seen, err
		}
		for i, route := range t.b.routes {
			seen.routes[i].paused = r.pauses[route.Name] != nil
			seen.routes[i].unstaffed = route.Name != "" && r.workers[inbox.Line(route.Source, route.Name)] == 0
		}
		seen.explain(t.b)
		return seen, nil
	})
}

// surveySQL reads each request's first attempt and, in the same snapshot, whether it is still queued.
const surveySQL = `
	SELECT i.event, i.request, i.state::text, i.route, i.ordinal,
		coalesce(q.status::text, ''), CASE WHEN q.status IN ('held_order', 'held_operation') THEN coalesce((
			SELECT (SELECT status IN ('ready', 'running') FROM redrive.queue WHERE event = ahead)
			FROM redrive.waits_for(i.event) AS ahead), false) ELSE false END,
		coalesce(a.outcome, ''), coalesce(a.cause, '')
	FROM (
		(SELECT * FROM redrive.batch_items WHERE (batch, state) = (@batch::bigint, 'requested'))
		UNION ALL
		(SELECT * FROM redrive.batch_items WHERE (batch, state) = (@batch::bigint, 'held') AND (route, ordinal) > (@route::int, @ordinal::int)
			ORDER BY route, ordinal LIMIT @slice::int)) i
	LEFT JOIN LATERAL (
		SELECT outcome, cause, started_at + duration_ms * interval '1 millisecond' AS ended_at
		FROM redrive.attempts WHERE event = i.event AND request = i.request ORDER BY number LIMIT 1) a ON true
	LEFT JOIN LATERAL (
		SELECT status FROM redrive.queue WHERE a.outcome IS NULL AND event = i.event AND (request ->> 'seq')::bigint = i.request LIMIT 1) q ON true
	ORDER BY a.ended_at, i.ordinal`

func (t *turn) askItems(r *reading, seen *survey) {
	var (
		item     batchItem
		status   inbox.Status
		inLine   bool
		outcome  inbox.Outcome
		cause    string
		held     int
		lastHeld itemPlace
	)
	args := pgx.NamedArgs{"batch": t.b.ID, "route": t.heldFrom.route, "ordinal": t.heldFrom.ordinal, "slice": heldSlice}
	// Unless this slice turns out to be full, the next begins at the start again.
	t.heldFrom = itemPlace{}
	r.ask(surveySQL, args, []any{&item.event, &item.request, &item.state, &item.route, &item.ordinal, &status, &inLine, &outcome, &cause}, func() {
		if item.state == ItemHeld {
			if cmp.Or(item.route-lastHeld.route, item.ordinal-lastHeld.ordinal) > 0 {
				lastHeld = itemPlace{item.route, item.ordinal}
			}
			if held++; held == heldSlice {
				t.heldFrom = lastHeld
			}
		}
		switch {
		case outcome != "":
			seen.tried(item, outcome, cause)
		case status == "":
			seen.moves = append(seen.moves, itemMove{item, ItemSkipped, whyEndedUntried})
		default:
			seen.pending(item, status, inLine)
		}
	})
}

// tried takes attempts in the order in which they ended.
func (v *survey) tried(item batchItem, outcome inbox.Outcome, cause string) {
	if outcome.Succeeded() {
		v.moves = append(v.moves, itemMove{batchItem: item, to: ItemSucceeded})
		// The other successes call nothing, so they say nothing of the handler's health.
		if outcome == inbox.OutcomeApplied {
			v.streak = 0
		}
		return
	}
	why := fullStop(cause)
	if outcome == inbox.OutcomeUnknown {
		why += " " + whyUnknown
	}
	v.moves = append(v.moves, itemMove{item, ItemFailed, why})
	if v.streak++; v.streak >= HaltAfter {
		v.fatal = cmp.Or(why, string(outcome))
	}
}

// pending counts a request that has not been tried. One that is inLine is held only by an event that is about to end.
func (v *survey) pending(item batchItem, status inbox.Status, inLine bool) {
	now := ItemRequested
	switch {
	case inLine:
		v.routes[item.route].inLine++
	case status == inbox.StatusHeldOrder || status == inbox.StatusHeldOperation:
		now = ItemHeld
	case status == inbox.StatusProvider:
		v.routes[item.route].deferred++
	default:
		v.routes[item.route].queued++
	}
	if now != item.state {
		v.moves = append(v.moves, itemMove{batchItem: item, to: now})
		item.state = now
	}
	if status != inbox.StatusRunning {
		v.unstarted = append(v.unstarted, item)
	}
}

// explain says what the batch waits for, other than its own pace.
func (v *survey) explain(b *storedBatch) {
	for i, state := range v.routes {
		route, wait := b.routes[i], ""
		switch {
		case !state.hasWaiting && state.queued+state.deferred == 0:
		case state.paused:
			wait = fmt.Sprintf("Route %s is paused. Its events go on when it is resumed.", route.Name)
		case state.unstaffed:
			wait = fmt.Sprintf("No worker is running for route %s.", route.Name)
		case state.deferred > 0:
			wait = fmt.Sprintf("The provider of %s is down or limiting requests.", route.Source)
		}
		if wait != "" && !slices.Contains(v.waits, wait) {
			v.waits = append(v.waits, wait)
		}
	}
	if b.Held > 0 {
		v.waits = append(v.waits, "Some events are held behind others of the same object or operation, which must be settled first.")
	}
}
