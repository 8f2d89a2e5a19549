package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"redrive/internal/config"
	"redrive/internal/probe"
	"redrive/internal/server"
)

func init() {
	register[checkCommand](groupStart, "check", "Validate the configuration, and with --probe try what it names.")
}

type checkCommand struct {
	configFlag
	Probe bool `help:"Also try the database, the OIDC issuer, API keys and handlers. No handler is run."`
}

func (c checkCommand) Run(ctx context.Context, term *terminal) error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	env := server.ReadEnvironment()
	// The probes report a conflict themselves, beside whatever else they find.
	if err := env.Conflict(cfg); err != nil && !c.Probe {
		return err
	}
	if err := printRouting(term.Out, cfg); err != nil || !c.Probe {
		return err
	}
	var results []probe.Result
	if err := env.Check(cfg); err != nil {
		problem, fix, _ := strings.Cut(err.Error(), ": ")
		results = append(results, probe.Result{Subject: "database", Detail: problem, Fix: fix})
	} else {
		results = probe.Database(ctx, cfg, env.DatabaseURL, env.Key)
	}
	return printProbes(term.Out, append(results, probe.Network(ctx, cfg)...))
}

func printRouting(out io.Writer, cfg *config.Config) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s is valid.\n", cfg.Path)
	for _, name := range slices.Sorted(maps.Keys(cfg.Sources)) {
		source := cfg.Sources[name]
		switch {
		case !source.Builtin:
			fmt.Fprintf(table, "\n%s (%s), at %s\n", name, source.Provider, cfg.Hooks.URL(name))
		case len(source.Routes) > 0:
			fmt.Fprintf(table, "\n%s (built in)\n", name)
		}
		if !source.Builtin && len(source.Routes) == 0 {
			fmt.Fprintln(table, "  no routes: its events are stored as unsupported")
		}
		for _, r := range source.Routes {
			fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\n", r.Name, strings.Join(r.Types, ", "), r.Ordering, r.SideEffects, r.Target)
		}
	}
	return table.Flush()
}

func printProbes(out io.Writer, results []probe.Result) error {
	table, failed := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), 0
	fmt.Fprintln(table)
	for _, r := range results {
		if r.Failed() {
			failed++
			fmt.Fprintf(table, "FAIL\t%s\t%s\n\t\tFix: %s\n", r.Subject, r.Detail, r.Fix)
		} else {
			fmt.Fprintf(table, "ok\t%s\t%s\n", r.Subject, r.Detail)
		}
	}
	if err := table.Flush(); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%d of %d probes failed", failed, len(results))
}
