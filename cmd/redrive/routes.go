package main

import (
	"context"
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
	return tell(ctx, term, a.remoteFlags, call, done)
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
	reasonFlag
	Since  moment `placeholder:"TIME" help:"Go back to this time or UTC day. Takes a --dry-run with the same time first."`
	DryRun bool   `help:"Only count what is missing."`
	remoteFlags
}

func (c reconcileCommand) Run(ctx context.Context, term *terminal) error {
	request := review.ReconcileRequest{Reason: c.Reason, DryRun: c.DryRun}
	if !c.Since.at.IsZero() {
		request.Since = &c.Since.at
	}
	call := client.Request{Path: "/sources/" + url.PathEscape(c.Source) + "/reconcile", Body: request}
	return ask(ctx, term, c.remoteFlags, call, func(p printer, asked review.ReconcileRequested) {
		p.line("Asked for a check of %s (audit record %d). `redrive status` shows what it finds.", asked.Source, asked.Seq)
		if asked.DryRun && asked.Since != nil {
			p.line("To take those events in afterwards, run this again with --since %s and without --dry-run.", c.Since)
		}
	})
}
