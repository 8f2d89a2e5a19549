package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"redrive/internal/client"
	"redrive/internal/config"
	"redrive/internal/review"
)

func init() {
	register[reviewCommand](groupEvents, "review", "List the causes of failure, and triage them.")
}

type reviewCommand struct {
	List   reviewListCommand   `cmd:"" default:"withargs" help:"List causes, the most urgent first."`
	Show   reviewShowCommand   `cmd:"" help:"Show a cause with sample events and notes."`
	Triage reviewTriageCommand `cmd:"" help:"Set a cause's assignee or status."`
	Note   reviewNoteCommand   `cmd:"" help:"Add a note to a cause."`
}

type reviewListCommand struct {
	Source     string `placeholder:"NAME" help:"A source's name."`
	Route      string `placeholder:"NAME" help:"A route's name."`
	Mine       bool   `help:"Only those assigned to the token's name."`
	Unassigned bool   `help:"Only those assigned to nobody."`
	remoteFlags
}

func (c reviewListCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: "/causes", Query: query("source", c.Source, "route", c.Route,
		"mine", strconv.FormatBool(c.Mine), "unassigned", strconv.FormatBool(c.Unassigned))}
	return c.ask(ctx, term, call, func(p printer, list review.CauseList) {
		printWaiting(p, list.Waiting)
		if len(list.Causes) == 0 {
			p.line("No causes match.")
		}
		printCauses(p, list.Causes)
		if list.Omitted > 0 {
			p.line("There are %d more: narrow the list with --source or --route.", list.Omitted)
		}
	})
}

func printCauses(p printer, causes []review.Cause) {
	if len(causes) > 0 {
		p.row("CAUSE", "EVENTS", "ESCALATED", "ROUTE", "SIDE EFFECTS", "STATUS", "OWNER", "ASSIGNEE", "LAST SEEN", "SUMMARY")
	}
	for _, cause := range causes {
		var sideEffects config.SideEffects
		if cause.RouteInfo != nil {
			sideEffects = cause.RouteInfo.SideEffects
		}
		summary := cause.Summary + " " + cause.Gist()
		if cause.Unknown {
			summary = "(may have taken effect) " + summary
		}
		p.row(cause.ID, review.Number(cause.Total), cause.Escalations, cause.Route, sideEffects, cause.Status, cause.Owner, cause.Assignee,
			cause.LastAt, summary)
	}
}

// printWaiting lists the escalations of events that are only late, and so have no cause.
func printWaiting(p printer, escalations []review.Note) {
	for _, note := range escalations {
		p.line("A customer is waiting for a late event. %s", describeNote(note))
	}
}

func describeNote(note review.Note) string {
	by := cellText(note.At) + ", " + note.Author
	if note.Escalation && note.Event != nil {
		by += " escalated " + note.Event.EventID
	}
	if said := strings.TrimSpace(note.Text + " " + note.Ticket); said != "" {
		return by + ": " + said
	}
	return by
}

type causeArgs struct {
	Cause int64 `arg:"" help:"The cause's id."`
	remoteFlags
}

func (a causeArgs) path() string { return fmt.Sprintf("/causes/%d", a.Cause) }

type reviewShowCommand struct{ causeArgs }

func (c reviewShowCommand) Run(ctx context.Context, term *terminal) error {
	return c.ask(ctx, term, client.Request{Path: c.path()}, func(p printer, cause review.CauseDetail) {
		p.fact("Cause", cause.Summary)
		p.fact("Diagnostic", cause.Diagnostic)
		p.fact("Route", cause.Route)
		if route := cause.RouteInfo; route != nil {
			printRoute(p, *route)
			p.fact("Cannot refetch", route.NoRefetch)
		}
		p.fact("Owner", cause.Owner)
		p.fact("Assignee", cause.Assignee)
		p.fact("Status", cause.Status)
		p.fact("Events", fmt.Sprintf("%d failed, %d retrying, %d held, %d unsupported, %d in conflict",
			cause.Failed, cause.Retrying, cause.Held, cause.Unsupported, cause.Conflicts))
		p.fact("First seen", cause.FirstAt)
		p.fact("Last seen", cause.LastAt)
		if cause.Recovered() {
			p.fact("Succeeding since", cause.SucceedingSince)
		}
		p.fact("Next step", cause.NextStep)
		for _, note := range cause.Notes {
			p.fact("Note", describeNote(note))
		}
		p.row()
		printEvents(p, cause.Events, nil)
	})
}

type reviewTriageCommand struct {
	causeArgs
	Assignee *string             `placeholder:"NAME" help:"Who is on it; an empty name for nobody."`
	Status   *review.CauseStatus `help:"open, investigating or resolved."`
}

func (c reviewTriageCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: c.path() + "/triage", Body: review.TriageRequest{Assignee: c.Assignee, Status: c.Status}}
	return c.tell(ctx, term, call, "Updated.")
}

type reviewNoteCommand struct {
	causeArgs
	Text string `arg:"" help:"The note."`
}

func (c reviewNoteCommand) Run(ctx context.Context, term *terminal) error {
	return c.tell(ctx, term, client.Request{Path: c.path() + "/notes", Body: review.NoteRequest{Text: c.Text}}, "Noted.")
}
