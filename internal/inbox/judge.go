package inbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/provider"
)

const (
	refusedChanged = "The event has changed since it was chosen."
	refusedGone    = "The payload is no longer stored, so the event cannot run again."
	refusedRunning = "The event is running now. Wait for the attempt to end."
)

// judgeAll decides which targets the command can be carried out on.
func (c *change) judgeAll(ctx context.Context, cmd Command) ([]*step, error) {
	ids := column(cmd.Targets, func(t Target) int64 { return t.Event })
	withPayload := make(map[int64]bool, len(ids))
	c.batch.Queue(`select event from redrive.payloads where event = any ($1::bigint[])`, ids).Query(func(rows pgx.Rows) error {
		var event int64
		_, err := pgx.ForEachRow(rows, []any{&event}, func() error {
			withPayload[event] = true
			return nil
		})
		return err
	})
	entries, err := c.load(ctx, ids)
	if err != nil {
		return nil, err
	}
	var marked []*entry
	if cmd.Action == audit.MarkDone {
		for _, e := range entries {
			marked = append(marked, e)
		}
	}
	holds := c.readHolds(marked)
	if err := c.send(ctx); err != nil {
		return nil, err
	}

	steps := make([]*step, len(cmd.Targets))
	for i, target := range cmd.Targets {
		e := entries[target.Event]
		delete(entries, target.Event) // a target named twice is one action
		steps[i] = &step{Event: target.Event, entry: e, hasPayload: withPayload[target.Event]}
		if e == nil {
			steps[i].Refusal = "The event is no longer stored."
			continue
		}
		steps[i].Route, steps[i].hold = c.in.routeOf(e), holds[e.operationID()]
		if steps[i].Refusal, err = c.judge(ctx, cmd, target, steps[i]); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

func (c *change) judge(ctx context.Context, cmd Command, target Target, s *step) (refusal string, err error) {
	e := s.entry
	switch {
	case e.status == StatusRunning:
		return refusedRunning, nil
	case target.Revision != nil && *target.Revision != e.revision:
		return refusedChanged, nil
	}
	switch cmd.Action {
	case audit.Dismiss:
		if e.status == StatusDone || e.status == StatusDismissed {
			return fmt.Sprintf("The event is %s already.", e.status), nil
		}
	case audit.Restore:
		return judgeRestore(s), nil
	case audit.MarkDone:
		return judgeMarkDone(s), nil
	default:
		if refusal, err = c.judgeRequest(ctx, cmd, s); refusal != "" || err != nil {
			return refusal, err
		}
		if target.Route != "" && target.Route != s.Route.Name || target.SideEffects != "" && target.SideEffects != s.Route.SideEffects {
			return "The route or its side effects have changed since they were shown.", nil
		}
	}
	return "", nil
}

func judgeRestore(s *step) string {
	switch {
	case s.entry.status != StatusDismissed:
		return "Only a dismissed event can be restored."
	case s.entry.restoreTo == "":
		return "The configuration dismissed this event. Change the configuration, then replay it."
	case !s.hasPayload:
		return refusedGone
	default:
		return ""
	}
}

func judgeMarkDone(s *step) string {
	switch e := s.entry; {
	case e.status == StatusDone:
		return "The event is done already."
	case e.route == "":
		return "No route took this event, so it has no operation to record. Dismiss it instead."
	case s.hold.state == holdRunning:
		return "Another event of the same operation is running now. Wait for it to end."
	default:
		return ""
	}
}

func (c *change) judgeRequest(ctx context.Context, cmd Command, s *step) (refusal string, err error) {
	e, source := s.entry, c.in.config.Sources[c.source]
	afresh := s.Route == nil || !s.Route.TakesType(e.eventType) || e.template != "" && !e.operation.Valid ||
		e.status == StatusUnsupported || e.restoreTo == StatusUnsupported
	switch {
	case source == nil:
		return "The event's source is no longer configured.", nil
	case e.awaitsFirstTry() && s.Route != nil:
		return fmt.Sprintf("A %s of this event has been requested already.", e.request.Action), nil
	case !s.hasPayload:
		return refusedGone, nil
	case e.Variant != 0 && !cmd.Force:
		return "It conflicts with an earlier event of the same id, so it can only be dismissed or forced.", nil
	}

	if afresh || cmd.Action == audit.Refetch {
		m, err := c.in.message(ctx, c.tx, e.id)
		if errors.Is(err, ErrPayloadGone) || errors.Is(err, ErrPayloadUnreadable) {
			return "The stored payload cannot be opened.", nil
		}
		if err != nil {
			return "", err
		}
		event, err := source.Sender.Parse(m)
		if err != nil {
			return unreadable(err).reason + ".", nil
		}
		if afresh {
			refusal = c.routeAfresh(s, source, event)
		}
		if refusal == "" && cmd.Action == audit.Refetch {
			refusal = judgeRefetch(s.Route, m, event)
		}
		if refusal != "" {
			return refusal, nil
		}
	}
	hasKey := e.operation.Valid || s.rerouted != nil && s.rerouted.operation.Valid
	freshSync := cmd.Action == audit.Refetch && !hasKey && (s.Route.Ordering == config.Latest || s.Route.Ordering == config.CurrentState)
	s.Regardless = cmd.Force || freshSync
	return "", nil
}

// WhyNoRefetch says why no event of a route can be refetched, or is empty.
func WhyNoRefetch(route *config.Route) string {
	if route.Ordering == config.History {
		return "Every transition counts on this route, and the current state would skip some."
	}
	if _, ok := provider.FetcherOf(route.Source.Sender); !ok {
		return "This source has no provider API to fetch from: that takes an api_key, and a provider that offers one."
	}
	return ""
}

func judgeRefetch(route *config.Route, m provider.Message, event provider.Event) string {
	if why := WhyNoRefetch(route); why != "" {
		return why
	}
	fetcher, _ := provider.FetcherOf(route.Source.Sender)
	if err := fetcher.CanFetch(m, event); err != nil {
		return "The current state cannot be fetched: " + err.Error() + "."
	}
	return ""
}
