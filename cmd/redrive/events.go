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
	List    eventsListCommand    `cmd:"" default:"withargs" help:"List events, newest first."`
	Show    eventsShowCommand    `cmd:"" help:"Show an event's state, history and redacted payload."`
	Filters eventsFiltersCommand `cmd:"" help:"List the sources, routes and types that events can be filtered by."`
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
	FailedFirst bool `help:"List failed events first, then pending ones, as the console does."`
	pageFlags
	remoteFlags
}

func (c eventsListCommand) Run(ctx context.Context, term *terminal) error {
	order := review.NewestFirst
	if c.FailedFirst {
		order = review.AttentionFirst
	}
	call := client.Request{Path: "/events", Query: c.paged(query("order", string(order),
		"state", string(c.State), "status", string(c.Status), "source", c.Source, "route", c.Route, "type", c.Type,
		"cause", strconv.FormatInt(c.Cause, 10), "q", c.Query, "from", c.From.String(), "to", c.To.String()))}
	return c.ask(ctx, term, call, func(p printer, list review.EventList) {
		if len(list.Events) == 0 {
			p.line("No events match.")
		}
		printEvents(p, list.Events, list.NextCursor)
		if list.NextCursor != nil && list.Total != nil {
			p.line("%s events match.", review.Number(*list.Total))
		}
	})
}

type eventsFiltersCommand struct{ remoteFlags }

func (c eventsFiltersCommand) Run(ctx context.Context, term *terminal) error {
	return c.ask(ctx, term, client.Request{Path: "/filters"}, func(p printer, options review.FilterOptions) {
		p.fact("Sources", strings.Join(options.Sources, "\n"))
		p.fact("Routes", strings.Join(options.Routes, "\n"))
		p.fact("Types", strings.Join(options.Types, "\n"))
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
	return c.ask(ctx, term, call, func(p printer, found review.LookupResult) {
		printVerdict(p, found.Verdict)
		if found.Focus != nil {
			p.line("If the customer is waiting: redrive escalate id:%d --ticket URL", found.Focus.ID)
		}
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
