package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"redrive/internal/audit"
	"redrive/internal/client"
	"redrive/internal/review"
	"redrive/web/api"
)

func init() {
	register[batchCommand](groupEvents, "batch", "Replay, refetch, dismiss or mark done many events.")
}

type batchCommand struct {
	Preview        batchPreviewCommand        `cmd:"" help:"Freeze a set of events and show its risks. Nothing runs yet."`
	IncludeUnknown batchIncludeUnknownCommand `cmd:"" help:"Add to your own preview the events that may already have taken effect."`
	Start          batchStartCommand          `cmd:"" aliases:"resume" help:"Start a previewed batch or resume a halted one, and watch it."`
	Watch          batchWatchCommand          `cmd:"" help:"Follow a batch until it stops. Fails if it halts or any event fails."`
	Show           batchShowCommand           `cmd:"" help:"Show a batch's risks and progress."`
	Items          batchItemsCommand          `cmd:"" help:"List a batch's events, and why any failed or were skipped."`
	List           batchListCommand           `cmd:"" help:"List started batches."`
	Halt           batchHaltCommand           `cmd:"" help:"Halt a batch, so that it can be resumed."`
	Cancel         batchCancelCommand         `cmd:"" help:"Stop a batch for good."`
}

type batchPreviewCommand struct {
	Action string `arg:"" enum:"replay,refetch,dismiss,mark-done" help:"replay, refetch, dismiss or mark-done."`
	filterFlags
	IDs            *string `name:"ids" placeholder:"FILE" help:"Only the event ids, object ids or operation keys in this file (- for standard input)."`
	UnknownOf      int64   `placeholder:"BATCH" help:"Match --ids only against the events that this batch left out as unknown."`
	IncludeUnknown bool    `help:"Include events that may already have taken effect."`
	remoteFlags
}

func (c batchPreviewCommand) Run(ctx context.Context, term *terminal) error {
	list, err := c.readList(term)
	if err != nil {
		return err
	}
	return c.askBatch(ctx, term, client.Request{Path: "/batches", Body: review.BatchRequest{
		Action: audit.Action(strings.ReplaceAll(c.Action, "-", "_")), Filter: c.filter(), List: list,
		UnknownOf: c.UnknownOf, IncludeUnknown: c.IncludeUnknown,
	}})
}

func (c batchPreviewCommand) readList(term *terminal) (string, error) {
	if c.IDs == nil {
		return "", nil
	}
	in := term.In
	if *c.IDs != "-" {
		file, err := os.Open(*c.IDs)
		if err != nil {
			return "", fmt.Errorf("--ids: %w", err)
		}
		defer file.Close()
		in = file
	}
	list, err := readText(in)
	if err == nil && list == "" {
		err = errors.New("--ids names no events") // the API would take that as no restriction
	}
	return list, err
}

type batchArgs struct {
	Batch int64 `arg:"" help:"The batch's id."`
	remoteFlags
}

func (a batchArgs) path() string { return fmt.Sprintf("/batches/%d", a.Batch) }

type batchIncludeUnknownCommand struct{ batchArgs }

func (c batchIncludeUnknownCommand) Run(ctx context.Context, term *terminal) error {
	return c.askBatch(ctx, term, client.Request{Path: c.path() + "/include-unknown", Body: struct{}{}})
}

type batchStartCommand struct {
	reasonFlag
	Rate     float64 `placeholder:"N" help:"Events a second (by default, the pace of the handler)."`
	TryFirst bool    `help:"Halt after the first ten."`
	Detach   bool    `help:"Return at once, without watching."`
	batchArgs
}

func (c batchStartCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: c.path() + "/start", Body: review.BatchStart{Reason: c.Reason, Rate: c.Rate, TryFirst: c.TryFirst}}
	if c.Detach {
		return c.ask(ctx, term, call, printBatch)
	}
	if _, err := c.fetch[review.Batch](ctx, call); err != nil {
		return err
	}
	return batchWatchCommand{c.batchArgs}.Run(ctx, term)
}

type batchWatchCommand struct{ batchArgs }

func (c batchWatchCommand) Run(ctx context.Context, term *terminal) error {
	latest, err := c.watch(ctx, term, c.path(), func(bar *progress, b review.Batch) bool {
		bar.advance(int64(b.Succeeded+b.Failed+b.Skipped), int64(b.Total),
			cmp.Or(strings.Join(b.WaitingFor, " "), fmt.Sprintf("%d failed, %.0f a second", b.Failed, b.Pace)))
		return b.State != review.BatchRunning
	})
	if ctx.Err() != nil {
		return fmt.Errorf("stopped watching, but the batch goes on: `redrive batch halt %d` stops it", c.Batch)
	}
	if err != nil {
		return err
	}
	b := latest.Value
	if err := c.print(term, latest, func(p printer) { printBatch(p, b) }); err != nil {
		return err
	}
	switch {
	case b.Failed > 0:
		return fmt.Errorf("%d of its events failed: see `redrive batch items %d --state failed`", b.Failed, b.ID)
	case b.State != review.BatchFinished && b.Halt != review.HaltOnTrial:
		return fmt.Errorf("the batch has not finished: its state is %s", b.State)
	}
	return nil
}

type batchShowCommand struct{ batchArgs }

func (c batchShowCommand) Run(ctx context.Context, term *terminal) error {
	return c.askBatch(ctx, term, client.Request{Path: c.path()})
}

type batchStopArgs struct {
	Reason string `short:"r" placeholder:"TEXT" help:"Why, for the audit trail."`
	batchArgs
}

func (a batchStopArgs) stop(ctx context.Context, term *terminal, how string) error {
	return a.ask(ctx, term, client.Request{Path: a.path() + how, Body: api.Reasoned{Reason: a.Reason}}, printBatch)
}

type (
	batchHaltCommand   struct{ batchStopArgs }
	batchCancelCommand struct{ batchStopArgs }
)

func (c batchHaltCommand) Run(ctx context.Context, term *terminal) error {
	return c.stop(ctx, term, "/halt")
}

func (c batchCancelCommand) Run(ctx context.Context, term *terminal) error {
	return c.stop(ctx, term, "/cancel")
}

type batchItemsCommand struct {
	State string `placeholder:"STATE" help:"waiting, requested, held, succeeded, failed, skipped or left_out."`
	pageFlags
	batchArgs
}

func (c batchItemsCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: c.path() + "/items", Query: c.paged(query("state", c.State))}
	return c.ask(ctx, term, call, func(p printer, page review.ItemPage) {
		p.row("ID", "EVENT", "TYPE", "OBJECT", "OPERATION", "STATE", "WHY")
		for _, item := range page.Items {
			p.row(item.Event, item.EventID, item.Type, item.ObjectID, item.OperationKey, item.State, item.Why)
		}
		p.more(page.NextCursor)
	})
}

type batchListCommand struct {
	State string `placeholder:"STATE" help:"running, halted, cancelled or finished."`
	pageFlags
	remoteFlags
}

func (c batchListCommand) Run(ctx context.Context, term *terminal) error {
	call := client.Request{Path: "/batches", Query: c.paged(query("state", c.State))}
	return c.ask(ctx, term, call, func(p printer, page review.BatchPage) {
		p.row("ID", "STARTED", "BY", "ACTION", "STATE", "TOTAL", "SUCCEEDED", "FAILED", "EVENTS")
		for _, b := range page.Batches {
			p.row(b.ID, b.StartedAt, b.StartedBy, b.Action, b.State, b.Total, b.Succeeded, b.Failed, b.Description)
		}
		p.more(page.NextCursor)
	})
}

// askBatch prints a batch, and for a preview the pauses in its way. A running batch names those itself.
func (f remoteFlags) askBatch(ctx context.Context, term *terminal, call client.Request) error {
	return f.ask(ctx, term, call, func(p printer, b review.Batch) {
		printBatch(p, b)
		if b.State != review.BatchPreview || !b.Action.RunsHandler() {
			return
		}
		overview, err := f.fetch[review.Overview](ctx, client.Request{Path: "/overview"})
		if err != nil {
			p.line("Warning: could not find out whether its routes are paused: %v", err)
		}
		for _, route := range overview.Value.Routes {
			included := slices.ContainsFunc(b.Risks, func(share review.RiskShare) bool { return share.Route == route.Name && !share.LeftOut })
			if included && route.Pause != nil {
				p.line("Warning: Route %s is paused, so nothing runs on it. Paused by %s: %s", route.Name, route.Pause.By, route.Pause.Reason)
			}
		}
	})
}

func printBatch(p printer, b review.Batch) {
	p.fact("Batch", fmt.Sprintf("%d, %s", b.ID, b.State))
	p.fact("Action", b.Action)
	p.fact("Events", b.Description)
	p.fact("Total", review.Number(int64(b.Total)))
	p.fact("Halted", b.HaltReason)
	if b.NotFound.Count > 0 {
		p.fact("Not found", fmt.Sprintf("%d: %s", b.NotFound.Count, cellText(b.NotFound.Terms)))
	}
	if b.StartedAt != nil {
		p.fact("Started", fmt.Sprintf("%s by %s: %s", cellText(b.StartedAt), b.StartedBy, b.Reason))
		p.fact("Progress", fmt.Sprintf("%d succeeded, %d failed, %d skipped, %d under way, %d not started",
			b.Succeeded, b.Failed, b.Skipped, b.Outstanding, b.Remaining))
		p.fact("Routes not tried", b.Untried)
		p.fact("Waiting", strings.Join(b.WaitingFor, " "))
		for _, skip := range b.Skips {
			p.fact("Skipped", fmt.Sprintf("%d: %s", skip.Count, skip.Why))
		}
		return
	}
	p.row()
	p.row("EVENTS", "RISK", "ROUTE", "EFFECT")
	for _, share := range b.Risks {
		risk := strings.ReplaceAll(string(share.Risk), "_", " ")
		if share.LeftOut {
			risk += " (left out)"
		}
		p.row(review.Number(int64(share.Count)), risk, share.Route, cmp.Or(share.Why, share.Effect))
	}
	if b.State == review.BatchPreview {
		printNextSteps(p, b)
	}
}

func printNextSteps(p printer, b review.Batch) {
	p.row()
	if n := b.MayRepeat(); n > 0 {
		p.line("Warning: %d may already have taken effect. Any that did will take effect a second time.", n)
	}
	switch {
	case b.Total > review.TrialSize && b.Action.RunsHandler():
		p.line("Nothing has run. To try ten first: redrive batch start %d --try-first --reason REASON", b.ID)
	case b.Total > 0:
		p.line("Nothing has run. To start: redrive batch start %d --reason REASON", b.ID)
	default:
		p.line("There is nothing to run.")
	}
	if b.UnknownLeftOut() > 0 {
		p.line("Those left out as unknown may have taken effect. To list them: redrive batch items %d --state left_out", b.ID)
		p.line("To add them, once the application has told you: redrive batch include-unknown %d", b.ID)
	}
}
