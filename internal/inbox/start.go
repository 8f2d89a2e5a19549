package inbox

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/config"
)

const reorderAtOnce = 2000

// Start brings stored events into line with the configuration. A serving
// process calls it once, before it receives or works.
func (in *Inbox) Start(ctx context.Context) error {
	// A mark that came through a dump would hide new tallies once this cluster's transaction ids pass it.
	if _, err := in.pool.Exec(ctx, `update redrive.tally_mark set xid = '0'`); err != nil {
		return fmt.Errorf("resetting the tally mark: %w", err)
	}
	for _, source := range in.config.Sources {
		if len(source.Routes) == 0 {
			continue
		}
		if err := in.change(ctx, source.Name, func(c *change) error { return c.guardKeys(ctx, source) }); err != nil {
			return err
		}
	}
	for _, route := range in.config.Routes {
		if err := in.reorder(ctx, route); err != nil {
			return err
		}
	}
	return nil
}

// guardKeys pauses a route whose operation key replaces another for some type:
// operations recorded under the old definition would not be recognised, and could run again.
func (c *change) guardKeys(ctx context.Context, source *config.Source) error {
	seen := map[string][]string{}
	c.batch.Queue(`select type, key_template from redrive.kinds where source = $1::text and route <> ''`, source.Name).
		Query(func(rows pgx.Rows) error {
			var eventType, template string
			_, err := pgx.ForEachRow(rows, []any{&eventType, &template}, func() error {
				seen[eventType] = append(seen[eventType], template)
				return nil
			})
			return err
		})
	if err := c.send(ctx); err != nil {
		return err
	}
	for _, eventType := range slices.Sorted(maps.Keys(seen)) {
		routes := routesFor(source, eventType)
		replaced := slices.ContainsFunc(seen[eventType], func(template string) bool {
			return !slices.ContainsFunc(routes, func(r *config.Route) bool { return r.Key.String() == template })
		})
		for _, route := range routes {
			if !replaced || slices.Contains(seen[eventType], route.Key.String()) {
				continue
			}
			reason := fmt.Sprintf("The operation key for %s has changed, so operations applied under the old key could run again.", eventType)
			if _, err := c.setPaused(ctx, route, true, audit.System, reason); err != nil {
				return err
			}
			if _, err := ensureKind(ctx, c.tx, routing{route: route}.kind(source.Name, eventType)); err != nil {
				return err
			}
		}
	}
	return nil
}

// routesFor lists the routes that can take a type: up to the first without a condition.
func routesFor(source *config.Source, eventType string) (routes []*config.Route) {
	for _, route := range source.Routes {
		if route.TakesType(eventType) {
			if routes = append(routes, route); route.Conditions == "" {
				break
			}
		}
	}
	return routes
}

// reorder moves a route's unfinished events into or out of lanes after its ordering has changed.
func (in *Inbox) reorder(ctx context.Context, route *config.Route) error {
	var ids []int64
	err := in.change(ctx, route.Source.Name, func(c *change) error {
		c.register(route)
		c.batch.Queue(`
			with kinds as (
				select k.id from redrive.kinds k join redrive.routes r on r.name = k.route
				where k.source = $1::text and r.name = $2::text and r.ordering <> $3::text
			)
			select array(
				select event from kinds join redrive.queue on kind = kinds.id and kind > 0
				union all
				select event from kinds join redrive.settled on kind = kinds.id and kind > 0 and status = 'failed')`,
			route.Source.Name, route.Name, route.Ordering).QueryRow(func(row pgx.Row) error { return row.Scan(&ids) })
		return nil
	})
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(ids, reorderAtOnce) {
		err := in.change(ctx, route.Source.Name, func(c *change) error {
			entries, err := c.load(ctx, chunk)
			for _, e := range entries {
				switch e.status {
				case StatusRunning:
				case StatusHeldOrder:
					c.move(e, StatusReady, c.now)
				default:
					c.move(e, e.status, e.dueAt.Time)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	_, err = in.pool.Exec(ctx, `update redrive.routes set ordering = $2::text where name = $1::text and ordering <> $2`, route.Name, route.Ordering)
	return err
}
