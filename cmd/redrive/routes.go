package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"redrive/internal/client"
	"redrive/internal/review"
	"redrive/web/api"
)

func init() {
	register[pauseCommand](groupEvents, "pause", "Stop a route's calls. It goes on receiving.")
	register[resumeCommand](groupEvents, "resume", "Resume a paused route.")
	register[reconcileCommand](groupEvents, "reconcile", "Ask a provider for the events that never arrived.")
}

type routeArgs struct {
	Route string `arg:"" help:"The route's name."`
	reasonFlag
	remoteFlags
}

func (a routeArgs) change(ctx context.Context, term *terminal, action, done string) error {
	call := client.Request{Path: "/routes/" + url.PathEscape(a.Route) + action, Body: api.Reasoned{Reason: a.Reason}}
	return a.tell(ctx, term, call, done)
}

type (
	pauseCommand  struct{ routeArgs }
	resumeCommand struct{ routeArgs }
)

func (c pauseCommand) Run(ctx context.Context, term *terminal) error {
	return c.change(ctx, term, "/pause", "Paused "+c.Route+". Its events wait, and spend no retries.")
}

func (c resumeCommand) Run(ctx context.Context, term *terminal) error {
	return c.change(ctx, term, "/resume", "Resumed "+c.Route+".")
}

type reconcileCommand struct {
	Source string `arg:"" help:"The source's name."`
	Reason string `xor:"ask" short:"r" placeholder:"TEXT" help:"Why, for the audit trail."`
	Latest bool   `xor:"ask,since,dry-run,detach" help:"Ask for nothing, and show how the latest request went."`
	Since  moment `xor:"since" placeholder:"TIME" help:"Go back to this time or UTC day. Takes a --dry-run with the same time first."`
	DryRun bool   `xor:"dry-run" help:"Only count what is missing."`
	Detach bool   `xor:"detach" help:"Return at once, without waiting for the result."`
	remoteFlags
}

func (c reconcileCommand) Validate() error {
	if c.Reason == "" && !c.Latest {
		return errors.New("missing flags: --reason=TEXT, or --latest")
	}
	return nil
}

func (c reconcileCommand) Run(ctx context.Context, term *terminal) error {
	path := "/sources/" + url.PathEscape(c.Source) + "/reconcile"
	if c.Latest {
		return c.ask(ctx, term, client.Request{Path: path}, printReconcileRun)
	}
	request := review.ReconcileRequest{Reason: c.Reason, DryRun: c.DryRun}
	if !c.Since.at.IsZero() {
		request.Since = &c.Since.at
	}
	call := client.Request{Path: path, Body: request}
	if c.Detach {
		return c.ask(ctx, term, call, func(p printer, asked review.ReconcileRequested) {
			p.line("Asked for a check of %s (audit record %d).", asked.Source, asked.Seq)
		})
	}
	if _, err := c.fetch[review.ReconcileRequested](ctx, call); err != nil {
		return err
	}
	latest, err := c.watch(ctx, term, path, func(bar *progress, run review.ReconcileRun) bool {
		if run.State == review.ReconcileQueued {
			bar.note("Waiting for a worker to take the request.")
		} else {
			bar.note(fmt.Sprintf("%d listed, %d missing. %s", run.Listed, run.Missing, run.Problem))
		}
		return run.State == review.ReconcileFinished || run.State == review.ReconcileFailed
	})
	if err != nil {
		return fmt.Errorf("stopped waiting, but the request stands: %w", err)
	}
	if err := c.print(term, latest, func(p printer) { printReconcileRun(p, &latest.Value) }); err != nil {
		return err
	}
	if latest.Value.State == review.ReconcileFailed {
		return errors.New("the check failed")
	}
	return nil
}

func printReconcileRun(p printer, run *review.ReconcileRun) {
	if run == nil {
		p.line("Nobody has asked for a check. `redrive status` shows how far the scheduled ones have come.")
		return
	}
	p.fact("Asked for", cellText(run.At)+" by "+run.By)
	p.fact("Back to", run.Since)
	p.fact("State", run.State)
	p.fact("Listed", run.Listed)
	p.fact("Missing", run.Missing)
	p.fact("Note", run.Note)
	p.fact("Problem", run.Problem)
	switch {
	case run.Missing == 0 || run.State != review.ReconcileFinished:
	case !run.DryRun:
		p.line("The missing events have been taken in.")
	case run.Since != nil:
		p.line("To take them in, ask again with --since %s and without --dry-run.", moment{*run.Since})
	}
}
