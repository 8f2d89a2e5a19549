package review

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/fault"
)

// Batch returns a batch and its progress.
func (s *Service) Batch(ctx context.Context, p *access.Principal, id int64) (Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	b, err := s.visibleBatch(ctx, p, id)
	if err != nil {
		return Batch{}, err
	}
	view := b.view(p)
	view.Untried, err = s.untriedRoutes(ctx, b)
	return view, err
}

func (s *Service) visibleBatch(ctx context.Context, p *access.Principal, id int64) (*storedBatch, error) {
	if _, err := scopeOf(p, config.EventsView); err != nil {
		return nil, err
	}
	b, err := loadBatch(ctx, s.pool, id, noLock)
	if err == nil && (b == nil || !b.visibleTo(p)) {
		return nil, errNoBatch
	}
	return b, err
}

// Batches lists the batches that were started, newest first.
func (s *Service) Batches(ctx context.Context, p *access.Principal, q BatchQuery) (BatchPage, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	scope, err := scopeOf(p, config.EventsView)
	if err != nil {
		return BatchPage{}, err
	}
	before, limit, err := numberedPage(q.Cursor, q.Limit, math.MaxInt64)
	if err != nil {
		return BatchPage{}, err
	}
	if _, err := q.Started.filter(); err != nil {
		return BatchPage{}, err
	}
	listed := []BatchState{BatchRunning, BatchHalted, BatchCancelled, BatchFinished}
	if len(q.States) == 0 {
		q.States = listed
	}
	states := make([]string, len(q.States))
	for i, state := range q.States {
		if states[i] = string(state); !slices.Contains(listed, state) {
			return BatchPage{}, fault.New(fault.Invalid, "The state must be running, halted, cancelled or finished.")
		}
	}
	found, err := queryBatches(ctx, s.pool, `
		WHERE id < $1::bigint AND state = ANY($2::text[]) AND ($3::boolean OR sources <@ $4::text[])
			AND started_at >= $6::timestamptz AND (started_at < $7::timestamptz OR $8::boolean)
		ORDER BY id DESC LIMIT $5::int`, before, states, scope.All, scope.Sources, limit+1, q.Started.From, q.Started.To, q.Started.To.IsZero())
	page := BatchPage{Batches: []Batch{}}
	if len(found) > limit {
		found = found[:limit]
		page.NextCursor = new(strconv.FormatInt(found[limit-1].ID, 10))
	}
	for _, b := range found {
		page.Batches = append(page.Batches, b.view(p))
	}
	return page, err
}

// BatchItems lists a batch's events in the order in which they run.
func (s *Service) BatchItems(ctx context.Context, p *access.Principal, id int64, q ItemQuery) (ItemPage, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	b, err := s.visibleBatch(ctx, p, id)
	if err != nil {
		return ItemPage{}, err
	}
	after, limit, err := numberedPage(q.Cursor, q.Limit, 0)
	if err != nil {
		return ItemPage{}, err
	}
	var states []string
	for _, state := range ItemStates {
		if q.State == "" || q.State == state {
			states = append(states, string(state))
		}
	}
	if len(states) == 0 {
		return ItemPage{}, fault.New(fault.Invalid, "The state must be waiting, requested, held, succeeded, failed, skipped or left_out.")
	}
	return s.read(ctx, p.Scope(config.EventsView), func(ctx context.Context, r *reading) (ItemPage, error) {
		page := ItemPage{Items: []Item{}}
		var item Item
		var route, ordinal, last int
		args := pgx.NamedArgs{"batch": id, "states": states, "routes": len(b.routes), "after": after, "limit": limit + 1, "why": ""}
		if q.Unknown {
			args["why"] = whyUnknown
		}
		r.ask(itemsSQL, args, []any{&item.Event, &item.State, &item.Why, &route, &ordinal, &item.EventID, &item.Type, &item.ObjectID, &item.OperationKey}, func() {
			if len(page.Items) == limit {
				page.NextCursor = new(strconv.Itoa(last))
				return
			}
			item.Source, item.Route, last = b.routes[route].Source, b.routes[route].Name, ordinal
			page.Items = append(page.Items, item)
		})
		err := r.send(ctx)
		return page, err
	})
}

const itemsSQL = `
	SELECT i.event, i.state::text, i.why, i.route, i.ordinal, coalesce(e.event_id, ''), coalesce(k.type, ''), coalesce(e.object_id, ''),
		coalesce(e.operation_key, '')
	FROM (
		SELECT run.* FROM unnest(@states::text[]) AS s (state), generate_series(0, @routes::int - 1) AS r (route),
		LATERAL (
			SELECT * FROM redrive.batch_items
			WHERE (batch, state, route) = (@batch::bigint, s.state::redrive.item_state, r.route) AND ordinal > @after::bigint
				AND @why::text IN ('', why)
			ORDER BY ordinal LIMIT @limit::int) run
		ORDER BY ordinal LIMIT @limit::int) i
	LEFT JOIN LATERAL (SELECT event_id, object_id, operation_key, kind FROM redrive.events WHERE id = i.event LIMIT 1) e ON true
	LEFT JOIN redrive.kinds k ON k.id = e.kind
	ORDER BY i.ordinal`

// numberedPage reads the paging of a list whose cursor is a number, which is start on the first page.
func numberedPage(cursor string, size int, start int64) (position int64, limit int, err error) {
	if limit, err = (Paging{Limit: size}).limit(); err != nil || cursor == "" {
		return start, limit, err
	}
	if position, err = strconv.ParseInt(cursor, 10, 64); err != nil || position <= 0 {
		return 0, 0, errCursor
	}
	return position, limit, nil
}
