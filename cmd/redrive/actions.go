package main

import (
	"context"
	"fmt"
	"slices"

	"redrive/internal/client"
	"redrive/internal/inbox"
	"redrive/internal/review"
)

func init() {
	register[replayCommand](groupEvents, "replay", "Run a stored event again.")
	register[refetchCommand](groupEvents, "refetch", "Run an event with the provider's current state of its object.")
	register[dismissCommand](groupEvents, "dismiss", "Give up on an event.")
	register[restoreCommand](groupEvents, "restore", "Undo a dismissal.")
	register[markDoneCommand](groupEvents, "mark-done", "Record that an event's operation has happened.")
	register[noteCommand](groupEvents, "note", "Add a note to an event.")
	register[escalateCommand](groupEvents, "escalate", "Tell an event's owner that a customer is waiting.")
}

type (
	replayCommand   struct{ runArgs }
	refetchCommand  struct{ runArgs }
	dismissCommand  struct{ settleArgs }
	restoreCommand  struct{ settleArgs }
	markDoneCommand struct{ settleArgs }
)

func (c replayCommand) Run(ctx context.Context, term *terminal) error {
	return c.request(ctx, term, "/replay")
}

func (c refetchCommand) Run(ctx context.Context, term *terminal) error {
	return c.request(ctx, term, "/refetch")
}

func (c dismissCommand) Run(ctx context.Context, term *terminal) error {
	return c.settle(ctx, term, "/dismiss", "Dismissed")
}

func (c restoreCommand) Run(ctx context.Context, term *terminal) error {
	return c.settle(ctx, term, "/restore", "Restored")
}

func (c markDoneCommand) Run(ctx context.Context, term *terminal) error {
	return c.settle(ctx, term, "/mark-done", "Marked done")
}

type settleArgs struct {
	eventArg
	reasonFlag
	remoteFlags
}

func (a settleArgs) settle(ctx context.Context, term *terminal, action, done string) error {
	path, err := a.path(ctx, a.apiFlags)
	if err != nil {
		return err
	}
	call := client.Request{Path: path + action, Body: review.ActionRequest{Reason: a.Reason}}
	return a.ask(ctx, term, call, func(p printer, result review.ActionResult) {
		p.line("%s: %s (audit record %d).", done, a.Event, result.Seq)
	})
}

type runArgs struct {
	eventArg
	reasonFlag
	Force bool `help:"Run it even if its operation has been applied. Needs events.force."`
	Wait  bool `short:"w" help:"Wait for the attempt, and fail unless it succeeds."`
	remoteFlags
}

func (a runArgs) request(ctx context.Context, term *terminal, action string) error {
	path, err := a.path(ctx, a.apiFlags)
	if err != nil {
		return err
	}
	call := client.Request{Path: path + action, Body: review.ActionRequest{Reason: a.Reason, Force: a.Force}}
	if !a.Wait {
		return a.ask(ctx, term, call, a.printQueued)
	}
	queued, err := a.fetch[review.ActionResult](ctx, call)
	if err != nil {
		return err
	}
	if err := printTo(term.Err, func(p printer) { a.printQueued(p, queued.Value) }); err != nil {
		return err
	}
	return a.await(ctx, term, path, queued.Value.Seq)
}

func (a runArgs) printQueued(p printer, result review.ActionResult) {
	effects := "It cannot act on the outside world."
	if result.ExternalSideEffects {
		effects = "It can act on the outside world."
	}
	p.line("Queued a %s of %s on route %s (audit record %d). %s", result.Action, a.Event, result.Route, result.Seq, effects)
}

func (a runArgs) await(ctx context.Context, term *terminal, path string, request int64) error {
	answered := func(try review.Attempt) bool { return try.Request == request && !try.Running }
	latest, err := a.watch(ctx, term, path, func(bar *progress, e review.EventDetail) bool {
		bar.note(e.Reason)
		return e.State != inbox.Pending || slices.ContainsFunc(e.Attempts, answered)
	})
	if err != nil {
		return fmt.Errorf("stopped waiting, but the request stands: %w", err)
	}
	e := latest.Value
	if err := a.print(term, latest, func(p printer) { p.line("%s is %s. %s", a.Event, e.State, e.Reason) }); err != nil {
		return err
	}
	if !slices.ContainsFunc(e.Attempts, func(try review.Attempt) bool { return answered(try) && try.Outcome.Succeeded() }) {
		return fmt.Errorf("it did not succeed: see `redrive events show id:%d`", e.ID)
	}
	return nil
}

type noteCommand struct {
	eventArg
	Text string `arg:"" help:"The note."`
	remoteFlags
}

func (c noteCommand) Run(ctx context.Context, term *terminal) error {
	path, err := c.path(ctx, c.apiFlags)
	if err != nil {
		return err
	}
	return c.tell(ctx, term, client.Request{Path: path + "/notes", Body: review.NoteRequest{Text: c.Text}}, "Noted.")
}

type escalateCommand struct {
	eventArg
	Text   string `arg:"" optional:"" help:"What the owner should know."`
	Ticket string `placeholder:"URL" help:"A link to the customer's ticket."`
	remoteFlags
}

func (c escalateCommand) Run(ctx context.Context, term *terminal) error {
	path, err := c.path(ctx, c.apiFlags)
	if err != nil {
		return err
	}
	call := client.Request{Path: path + "/escalate", Body: review.EscalateRequest{Text: c.Text, Ticket: c.Ticket}}
	return c.ask(ctx, term, call, func(p printer, result review.Escalated) { p.line("Escalated to %s.", result.Owner) })
}
