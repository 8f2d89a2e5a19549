package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"redrive/internal/client"
	"redrive/internal/redact"
	"redrive/internal/review"
)

type eventsShowCommand struct {
	eventArg
	remoteFlags
}

func (c eventsShowCommand) Run(ctx context.Context, term *terminal) error {
	path, err := c.path(ctx, c.apiFlags)
	if err != nil {
		return err
	}
	return c.ask(ctx, term, client.Request{Path: path}, func(p printer, e review.EventDetail) {
		printStanding(p, e)
		p.row()
		printTimeline(p, e.Timeline)
		printRelated(p, e)
		p.row()
		printPayload(p, e.Payload)
	})
}

func printStanding(p printer, e review.EventDetail) {
	p.fact("Event", fmt.Sprintf("%s (id %d)", e.EventID, e.ID))
	p.fact("Type", e.Type)
	p.fact("Source", e.Source)
	p.fact("Account", e.Account)
	p.fact("Object", e.ObjectID)
	p.fact("Operation", e.OperationKey)
	p.fact("Route", e.Route)
	if e.RouteInfo != nil {
		printRoute(p, *e.RouteInfo)
	}
	p.fact("Owner", e.Owner)
	p.fact("State", fmt.Sprintf("%s: %s", e.State, e.Reason))
	if e.Cause != 0 {
		p.fact("Cause", e.Cause)
	}
	p.fact("Next step", e.NextStep)
	p.fact("Has it happened?", fmt.Sprintf("%s: %s", e.Operation.Happened, e.Operation.Explanation))
	p.fact("Recommended", strings.ReplaceAll(string(e.Advice.Action), "_", "-"))
	p.fact("Advice", e.Advice.Why)
	p.fact("Cannot replay", e.Actions.Replay.Impossible)
	p.fact("Cannot refetch", e.Actions.Refetch.Impossible)
}

func printRoute(p printer, route review.RouteInfo) {
	p.fact("Side effects", route.SideEffects)
	p.fact("Effect", route.Effect)
	if route.Pause != nil {
		p.fact("Paused", "by "+route.Pause.By+": "+route.Pause.Reason)
	}
}

func printTimeline(p printer, timeline []review.Moment) {
	for _, m := range timeline {
		p.row(m.At, m.Title)
		p.fact("", m.Text)
		p.fact("", m.Link)
		if m.Attempt != nil {
			p.fact("", m.Attempt.Diagnostic)
			p.fact("", describeChanges(m.Attempt.Changes, "in the event", "at the provider"))
		}
	}
}

func describeChanges(changes []redact.Change, before, after string) string {
	var lines strings.Builder
	for _, c := range changes {
		fmt.Fprintf(&lines, "%s: %s %s, %s %s\n", c.Path, cmp.Or(c.Before, "absent"), before, cmp.Or(c.After, "absent"), after)
	}
	return lines.String()
}

func printRelated(p printer, e review.EventDetail) {
	list := func(title string, events ...review.Event) {
		if len(events) > 0 {
			p.row()
			p.line("%s:", title)
			printEvents(p, events, nil)
		}
	}
	if e.Comparison != nil {
		list("The original, whose id this event claimed", e.Comparison.Original)
		p.row()
		p.fact("Differences", describeChanges(e.Comparison.Changes, "in the original", "here"))
	}
	if e.Parent != nil {
		list("Emitted by", *e.Parent)
	}
	list("Emitted", e.Children...)
	list("Conflicting deliveries", e.Conflicts...)
	list("Same object", e.SameObject...)
	list("Same customer", e.SameCustomer...)
}

func printPayload(p printer, payload review.Payload) {
	if payload.Missing != "" {
		p.line("%s", payload.Missing)
		return
	}
	p.line("Redacted payload, kept until %s:", cmp.Or(cellText(payload.ExpiresAt), "the event is resolved"))
	p.json(payload.Document)
}
