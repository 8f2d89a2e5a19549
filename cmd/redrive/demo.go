package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"redrive/internal/demo"
	"redrive/internal/review"
	"redrive/internal/server"
)

const defaultDemoDir = ".redrive-demo"

func init() {
	register[demoCommand](groupStart, "demo", "Run Redrive with a sample provider and shop, all on this machine.")
}

type demoCommand struct {
	Dir      string `default:".redrive-demo" placeholder:"DIR" help:"Where the demo keeps its data (.redrive-demo by default)."`
	Failures int    `default:"40000" placeholder:"N" help:"How many events the bad deploy fails, on the first run (40000 by default)."`
	Links    bool   `help:"Only print new sign-in links for the running demo."`
}

func (c demoCommand) Run(ctx context.Context, term *terminal) error {
	if c.Links {
		store, err := demo.OpenStore(ctx, c.Dir)
		if err != nil {
			return err
		}
		return errors.Join(printDemoLinks(ctx, term.Out, store), store.Close())
	}
	fmt.Fprintf(term.Err, "Starting a private PostgreSQL in %s …\n", c.Dir)
	d, err := demo.Open(ctx, demo.Options{Dir: c.Dir, Failures: c.Failures, Report: func(p demo.Progress) { printDeploy(term.Out, p) }})
	if err != nil {
		return err
	}
	if err := errors.Join(c.play(ctx, term, d), d.Close()); err != nil {
		return err
	}
	fmt.Fprintf(term.Err, "\nStopped. The data stays in %s; delete that directory to start afresh.\n", c.Dir)
	return nil
}

func (c demoCommand) play(ctx context.Context, term *terminal, d *demo.Demo) error {
	log, err := os.Create(filepath.Join(c.Dir, "redrive.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(server.NewLogger(log, d.Config.Scrubber, server.LogOptions{}))

	fmt.Fprintf(term.Out, "\nRedrive is running at %s, and the sample shop at %s\n", d.Config.Console.URL, d.ShopURL)
	if d.Resumed {
		fmt.Fprintf(term.Out, "The data is as you left it. To start afresh, stop and delete %s.\n", c.Dir)
	}
	fmt.Fprintln(term.Out)
	if err := printDemoLinks(ctx, term.Out, d.Store); err != nil {
		return err
	}
	again := os.Args[0] + " demo --links"
	if c.Dir != defaultDemoDir {
		again += fmt.Sprintf(" --dir %q", c.Dir)
	}
	fmt.Fprintf(term.Out, demoTour, again, demo.LateGiftEmail, demo.NoAccessEmail, log.Name())
	return d.Run(ctx)
}

const demoTour = `For new links: %s

A tour
  1. As support, look up %s. The gift box is late, and you may not replay it.
  2. As the operator, find it under Delays, read the attempt, and replay it with a reason.
  3. As the auditor, open Audit to see who did that, why, and how it ended.
  4. As support, look up %s, who paid and has no access. Escalate it.
  5. As the operator, clear the bad deploy's failures from Review: replay a cause, try ten, release the rest.
     For the unknown outcomes, the shop's page says which shipped, and whether anything shipped twice.

The log is %s. Ctrl-C stops everything.

`

func printDemoLinks(ctx context.Context, out io.Writer, store *server.Store) error {
	fmt.Fprintln(out, "Sign in. Each link works once, within ten minutes; the administrator may also force, reveal and erase.")
	for _, role := range demo.Roles {
		link, err := demo.SignInLink(ctx, store, localActor(), role)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "  %-14s %s\n", role, link)
	}
	return nil
}

func printDeploy(out io.Writer, p demo.Progress) {
	const every = 10_000
	switch {
	case p.Total == 0:
	case p.RolledBack:
		fmt.Fprintln(out, "The bad deploy has been rolled back. Replays will succeed now.")
	case p.Sent%every == 0 || p.Sent == p.Total:
		fmt.Fprintf(out, "A bad deploy is failing a sale's events: %s of %s received.\n", review.Number(int64(p.Sent)), review.Number(int64(p.Total)))
	}
}
