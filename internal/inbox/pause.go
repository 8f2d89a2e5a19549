package inbox

import (
	"context"
	"fmt"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
)

// SetPaused pauses or resumes a route. Once a pause has returned, no further event of the route is claimed.
func (in *Inbox) SetPaused(ctx context.Context, route *config.Route, paused bool, actor audit.Actor, reason string) error {
	return in.change(ctx, route.Source.Name, func(c *change) error {
		changed, err := c.setPaused(ctx, route, paused, actor, reason)
		switch {
		case err != nil || changed:
			return err
		case paused:
			return fault.New(fault.Conflict, "Route %s is paused already.", route.Name)
		default:
			return fault.New(fault.Conflict, "Route %s is not paused.", route.Name)
		}
	})
}

func (c *change) setPaused(ctx context.Context, route *config.Route, paused bool, actor audit.Actor, reason string) (changed bool, err error) {
	c.register(route)
	if err := c.send(ctx); err != nil {
		return false, err
	}
	tag, err := c.tx.Exec(ctx, `
		update redrive.routes
		set paused_at = case when $2::bool then $3::timestamptz end,
		    paused_by = case when $2 then $4::text else '' end, pause_reason = case when $2 then $5::text else '' end
		where name = $1::text and (paused_at is not null) <> $2`, route.Name, paused, c.now, actor.Name, reason)
	if err != nil {
		return false, fmt.Errorf("pausing or resuming %s: %w", route.Name, err)
	}
	if tag.RowsAffected() == 0 {
		return false, nil
	}
	record := &audit.Record{Actor: actor, Action: audit.Pause, Allowed: true, Source: c.source, Route: route.Name, Reason: reason}
	stateEffects(record, config.None)
	if !paused {
		record.Action = audit.Resume
		stateEffects(record, route.SideEffects)
	}
	c.records = append(c.records, record)
	return true, nil
}

func (c *change) register(route *config.Route) {
	c.batch.Queue(`insert into redrive.routes (name, ordering) values ($1::text, $2::text) on conflict do nothing`, route.Name, route.Ordering)
}
