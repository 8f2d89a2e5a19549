package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"redrive/internal/client"
	"redrive/internal/inbox"
	"redrive/internal/review"
	"redrive/web/api"
)

func init() {
	register[eventsCommand](groupEvents, "events", "List events, or show one.")
	register[lookupCommand](groupEvents, "lookup", "Find a customer's events by an email address or any id.")
}

type eventsCommand struct {
	List eventsListCommand `cmd:"" default:"withargs" help:"List events, newest first."`
	Show eventsShowCommand `cmd:"" help:"Show an event's state, history and redacted payload."`
}

type filterFlags struct {
	State  inbox.State  `help:"pending, failed, done, unsupported, conflict or dismissed."`
	Status inbox.Status `help:"A kind of pending: ready, running, retry, provider, held_order or held_operation."`
	Source string       `placeholder:"NAME" help:"A source's name."`
	Route  string       `placeholder:"NAME" help:"A route's name."`
	Type   string       `placeholder:"TYPE" help:"An exact event type."`
	Cause  int64        `placeholder:"ID" help:"A cause from 'redrive review'."`
	Query  string       `short:"q" placeholder:"ID" help:"An exact event id, object id or operation key."`
	periodFlags
}

func (f filterFlags) filter() review.Filter {
	return review.Filter{
		State: f.State, Status: f.Status, Source: f.Source, Route: f.Route, Type: f.Type,
		Cause: f.Cause, Query: f.Query, From: f.From.at, To: f.To.at,
	}
}

type eventsListCommand struct {
	filterFlags
	pageFlags
	remoteFlags
}

func (c eventsListCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: "/events", Query: c.paged(query(
		"state", string(c.State), "status", string(c.Status), "source", c.Source, "route", c.Route, "type", c.Type,
		"cause", strconv.FormatInt(c.Cause, 10), "q", c.Query, "from", c.From.String(), "to", c.To.String()))}
	return ask(ctx, term, c.remoteFlags, call, func(p printer, list review.EventList) {
		if len(list.Events) == 0 {
			p.line("No events match.")
		}
		printEvents(p, list.Events, list.NextCursor)
	})
}

func printEvents(p printer, events []review.Event, next *string) {
	if len(events) > 0 {
		p.row("ID", "RECEIVED", "STATE", "EVENT", "TYPE", "SOURCE", "ROUTE", "REASON")
	}
	for _, e := range events {
		p.row(e.ID, e.ReceivedAt, e.State, e.EventID, e.Type, e.Source, e.Route, e.Reason)
	}
	p.more(next)
}

type eventArg struct {
	Event string `arg:"" help:"The provider's id for the event, or Redrive's."`
}

// path is the event's own in the API.
func (a eventArg) path(ctx context.Context, f apiFlags) (string, error) {
	remote, err := f.connect()
	if err != nil {
		return "", err
	}
	id, err := remote.FindEvent(ctx, a.Event)
	return fmt.Sprintf("/events/%d", id), err
}

type eventsShowCommand struct {
	eventArg
	remoteFlags
}

func (c eventsShowCommand) Run(ctx context.Context, term *terminal) error {
	path, err := c.path(ctx, c.apiFlags)
	if err != nil {
		return err
	}
	return ask(ctx, term, c.remoteFlags, client.Request{Path: path}, printEvent)
}

func printEvent(p printer, e review.EventDetail) {
	p.fact("Event", fmt.Sprintf("%s (id %d)", e.EventID, e.ID))
	p.fact("Type", e.Type)
	p.fact("Source", e.Source)
	p.fact("Account", e.Account)
	p.fact("Object", e.ObjectID)
	p.fact("Operation", e.OperationKey)
	p.fact("Route", e.Route)
	if route := e.RouteInfo; route != nil {
		p.fact("Side effects", route.SideEffects)
		p.fact("Effect", route.Effect)
	}
	p.fact("Owner", e.Owner)
	p.fact("State", fmt.Sprintf("%s: %s", e.State, e.Reason))
	p.fact("Next step", e.NextStep)
	p.fact("Has it happened?", fmt.Sprintf("%s: %s", e.Operation.Happened, e.Operation.Explanation))
	p.fact("Advice", e.Advice.Why)
	p.row()
	for _, m := range e.Timeline {
		p.row(m.At, m.Title)
		p.fact("", m.Text)
		p.fact("", m.Link)
		if m.Attempt != nil {
			p.fact("", m.Attempt.Diagnostic)
		}
	}
	p.row()
	if e.Missing != "" {
		p.line("%s", e.Missing)
		return
	}
	p.json(e.Document)
}

type lookupCommand struct {
	valueArg
	pageFlags
	remoteFlags
}

func (c lookupCommand) Run(ctx context.Context, term *terminal) error {
	value, err := c.read(term)
	if err != nil {
		return err
	}
	call := client.Request{Path: "/lookup", Body: api.LookupRequest{Value: value, Page: api.Page{Cursor: c.Cursor, Limit: c.Limit}}}
	return ask(ctx, term, c.remoteFlags, call, func(p printer, found review.LookupResult) {
		printVerdict(p, found.Verdict)
		for _, source := range found.Freshness {
			p.line("%s: %s", source.Source, source.Status)
		}
		p.row()
		printEvents(p, found.Events, found.NextCursor)
	})
}

// valueArg names a customer.
type valueArg struct {
	Value string `arg:"" help:"An email address or any id; - reads it from standard input, which keeps it out of the shell's history."`
}

func (a valueArg) read(term *terminal) (string, error) {
	if a.Value != "-" {
		return a.Value, nil
	}
	return readText(term.In)
}

// readText reads a list or a value as an editor or a spreadsheet saved it.
func readText(in io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), review.MaxBatchList+1))
	if err == nil && len(text) > review.MaxBatchList {
		err = fmt.Errorf("the input is over %d MB", review.MaxBatchList>>20)
	}
	return strings.TrimSpace(string(text)), err
}
