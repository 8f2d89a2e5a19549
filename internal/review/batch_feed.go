package review

import (
	"context"
	"math"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
)

const (
	// chunkSize bounds how long a batch holds a source's lock, which live events need too.
	chunkSize = 1000
	// chunksPerTurn bounds how long one batch keeps the others waiting.
	chunksPerTurn = 20
	// maxInLine is how far a batch reads ahead past a busy object, to find work for the others.
	maxInLine = 500
)

// feed asks for as many of the next items as the rate, the window and the trial allow.
func (t *turn) feed(ctx context.Context, seen *survey) error {
	for range chunksPerTurn {
		if err := t.checkStarter(ctx); err != nil || t.b.State != BatchRunning {
			return err
		}
		items, err := t.nextItems(ctx, seen)
		if err != nil {
			return err
		}
		for _, source := range t.b.Sources {
			asPreviewed, err := t.skipGraver(ctx, source, t.b.itemsOf(source, items))
			if err != nil {
				return err
			}
			if err := t.ask(ctx, source, asPreviewed, seen); err != nil {
				return err
			}
		}
		if len(items) == 0 || len(items) < chunkSize && t.b.pacing.due(t.b.now) < minWindow {
			break
		}
	}
	return nil
}

// room is how many items may be asked for now, in all and on each route. Requests that are stuck take no
// room from the other routes, but a route that has a window's worth of them gets no more.
func (b *storedBatch) room(routes []routeState) (all int, each []int32) {
	window := b.pacing.window()
	if !b.Action.RunsHandler() {
		window = math.MaxInt32
	}
	moving := 0
	each = make([]int32, len(routes))
	for i, route := range routes {
		moving += route.queued + route.deferred - route.stuck()
		if route.hasWaiting && !route.paused && route.inLine < maxInLine {
			each[i] = int32(max(window-route.queued-route.deferred, 0))
		}
	}
	all = min(window-moving, b.pacing.due(b.now), b.remaining(), chunkSize)
	if b.pacing.TrialEnd > 0 {
		all = min(all, b.pacing.TrialEnd-b.Succeeded-b.Failed-b.Outstanding)
	}
	return all, each
}

// nextItems are the oldest, except that a trial takes from each route in turn.
func (t *turn) nextItems(ctx context.Context, seen *survey) ([]batchItem, error) {
	all, each := t.b.room(seen.routes)
	if all <= 0 {
		return nil, nil
	}
	return t.read(ctx, access.Scope{All: true}, func(ctx context.Context, r *reading) (items []batchItem, err error) {
		item := batchItem{state: ItemWaiting}
		r.ask(`
			SELECT i.event, i.route, i.ordinal, i.revision
			FROM unnest(@each::int[]) WITH ORDINALITY AS r (room, n)
			CROSS JOIN LATERAL (
				SELECT *, CASE WHEN @trial::boolean THEN row_number() OVER (ORDER BY ordinal) END AS turn
				FROM redrive.batch_items WHERE (batch, state, route) = (@batch::bigint, 'waiting', r.n::int - 1)
				ORDER BY ordinal LIMIT least(r.room, @all::int)) i
			ORDER BY i.turn, i.ordinal LIMIT @all::int`,
			pgx.NamedArgs{"batch": t.b.ID, "each": each, "all": all, "trial": t.b.pacing.TrialEnd > 0},
			[]any{&item.event, &item.route, &item.ordinal, &item.revision}, func() { items = append(items, item) })
		err = r.send(ctx)
		return items, err
	})
}

func (b *storedBatch) itemsOf(source string, items []batchItem) []batchItem {
	return where(items, func(item batchItem) bool { return b.routes[item.route].Source == source })
}

const whyGraver = "The routes have changed since the preview, and it would now do more than was shown."

// skipGraver guards the items for which the preview could name no single route. It skips those
// that would now run with graver side effects than the preview stated, and returns the other items.
func (t *turn) skipGraver(ctx context.Context, source string, items []batchItem) ([]batchItem, error) {
	unnamed := where(items, func(item batchItem) bool { route := t.b.routes[item.route]; return route.Guessed || route.Name == "" })
	if len(unnamed) == 0 || !t.b.Action.RunsHandler() {
		return items, nil
	}
	targets := make([]inbox.Target, len(unnamed))
	for i, item := range unnamed {
		targets[i].Event = item.event
	}
	verdicts, err := t.inbox.Preview(ctx, inbox.Command{Action: t.b.Action, Source: source, Targets: targets})
	if err != nil {
		return nil, err
	}
	var moves []itemMove
	skipped := map[int64]bool{}
	for i, verdict := range verdicts {
		shown := t.b.routes[unnamed[i].route].SideEffects
		if verdict.Route != nil && graver(shown, verdict.Route.SideEffects) != shown {
			moves, skipped[verdict.Event] = append(moves, itemMove{unnamed[i], ItemSkipped, whyGraver}), true
		}
	}
	if len(moves) > 0 {
		err = t.change(ctx, func(tx pgx.Tx, b *storedBatch) ([]*audit.Record, error) { return nil, b.move(ctx, tx, moves) })
	}
	return where(items, func(item batchItem) bool { return !skipped[item.event] }), err
}

// ask carries out the batch's action on items of one source. The requests, their
// audit records and the items' new states commit together or not at all.
func (t *turn) ask(ctx context.Context, source string, items []batchItem, seen *survey) error {
	if len(items) == 0 {
		return nil
	}
	targets := make([]inbox.Target, len(items))
	for i := range items {
		targets[i] = inbox.Target{Event: items[i].event, Revision: &items[i].revision}
		if route := t.b.routes[items[i].route]; t.b.Action.RunsHandler() && !route.Guessed {
			targets[i].Route, targets[i].SideEffects = route.Name, route.SideEffects
		}
	}
	var b *storedBatch
	moves := make([]itemMove, len(items))
	_, err := t.inbox.Act(ctx, inbox.Command{
		Action: t.b.Action, Source: source, Targets: targets, Actor: t.b.starter, Reason: t.b.Reason, Batch: t.b.ID,
		Within: func(ctx context.Context, tx postgres.Tx, verdicts []inbox.Verdict) (err error) {
			if b, err = t.b.claim(ctx, tx); err != nil {
				return err
			}
			for i, verdict := range verdicts {
				moves[i] = b.afterAsking(items[i], verdict)
			}
			skipped, succeeded := b.Skipped, b.Succeeded
			if err := b.move(ctx, tx, moves); err != nil {
				return err
			}
			b.pacing.spend(len(items)-(b.Skipped-skipped), b.now)
			b.pacing.observe(b.Succeeded-succeeded, 0, b.now)
			return b.save(ctx, tx)
		},
	})
	if err != nil {
		return err
	}
	t.b = b
	for _, move := range moves {
		if move.to == ItemRequested {
			seen.routes[move.route].queued++
		}
	}
	return nil
}

func (b *storedBatch) afterAsking(item batchItem, verdict inbox.Verdict) itemMove {
	item.request = verdict.Seq
	switch {
	case verdict.Refusal != "":
		return itemMove{item, ItemSkipped, verdict.Refusal}
	case b.Action.RunsHandler():
		return itemMove{batchItem: item, to: ItemRequested}
	}
	return itemMove{batchItem: item, to: ItemSucceeded}
}

// withdraw takes back a stopped batch's requests that have not begun. They wait again, as if never asked for.
func (t *turn) withdraw(ctx context.Context, unstarted []batchItem) error {
	for _, source := range t.b.Sources {
		for items := t.b.itemsOf(source, unstarted); len(items) > 0; {
			n := min(len(items), chunkSize)
			if err := t.withdrawChunk(ctx, source, items[:n]); err != nil {
				return err
			}
			items = items[n:]
		}
	}
	return nil
}

func (t *turn) withdrawChunk(ctx context.Context, source string, items []batchItem) error {
	events, byEvent := make([]int64, len(items)), make(map[int64]batchItem, len(items))
	for i, item := range items {
		item.request = 0
		events[i], byEvent[item.event] = item.event, item
	}
	b := t.b
	err := t.inbox.Withdraw(ctx, source, t.b.ID, events, func(ctx context.Context, tx postgres.Tx, withdrawn []int64) (err error) {
		if len(withdrawn) == 0 {
			return nil
		}
		if b, err = t.b.claim(ctx, tx); err != nil {
			return err
		}
		moves := make([]itemMove, len(withdrawn))
		for i, event := range withdrawn {
			moves[i] = itemMove{batchItem: byEvent[event], to: ItemWaiting}
		}
		if err := b.move(ctx, tx, moves); err != nil {
			return err
		}
		return b.save(ctx, tx)
	})
	if err == nil {
		t.b = b
	}
	return err
}
