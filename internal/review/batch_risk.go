package review

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"redrive/internal/config"
)

func (b Batch) count(test func(RiskShare) bool) (n int) {
	for _, share := range where(b.Risks, test) {
		n += share.Count
	}
	return n
}

// UnknownLeftOut counts the events that are left out because they may have taken effect.
func (b Batch) UnknownLeftOut() int {
	return b.count(func(r RiskShare) bool { return r.Risk == RiskUnknown && r.LeftOut })
}

// MayRepeat counts the events that the batch would run although they may have acted on the outside world already.
func (b Batch) MayRepeat() int {
	return b.count(func(r RiskShare) bool {
		return b.Action.RunsHandler() && r.Risk == RiskUnknown && !r.LeftOut && r.SideEffects == config.External
	})
}

// untriedRoutes names the routes about which a successful trial says nothing: paused ones, or ones that it ended too soon for.
func (s *Service) untriedRoutes(ctx context.Context, b *storedBatch) ([]string, error) {
	if b.State != BatchHalted || b.Halt != HaltOnTrial || b.Failed > 0 {
		return nil, nil
	}
	rows, _ := s.pool.Query(ctx, `
		SELECT r.route FROM generate_series(0, $2::int - 1) AS r (route),
		LATERAL (SELECT FROM redrive.batch_items WHERE (batch, state, route) = ($1::bigint, 'succeeded', r.route) LIMIT 1) item`, b.ID, len(b.routes))
	tried, err := pgx.CollectRows(rows, pgx.RowTo[int])
	if err != nil {
		return nil, fmt.Errorf("read a trial's routes: %w", err)
	}
	var routes []string
	for _, share := range b.Risks {
		if !share.LeftOut && share.Route != "" && !slices.ContainsFunc(tried, func(i int) bool { return b.routes[i].Name == share.Route }) {
			routes = append(routes, share.Route)
		}
	}
	return sortedSet(routes), nil
}
