package main

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"redrive/bench/internal/report"
	"redrive/internal/testkit/bulk"
)

// step is one use of a feature, in the order in which the steps run.
type step struct {
	name string
	run  func() error
}

// wide uses each feature once, on a database and on one ten times larger.
func (b *bench) wide(ctx context.Context) error {
	if !b.includes(redrive) {
		return nil
	}
	small := history(b.scaled(20_000))
	large := history(10 * small.Events)
	before, err := b.useFeatures(ctx, small)
	if err != nil {
		return err
	}
	after, err := b.useFeatures(ctx, large)
	if err != nil {
		return err
	}
	table := b.section("Features", "One use each, in ms. A tenth of the events have failed. Memory is the server's peak so far, in MB.",
		"Feature", report.Count(small.Events)+" events", report.Count(large.Events)+" events", "Ratio", "Memory, small", "Memory, large")
	for i, use := range before {
		n := report.Number
		table.Add(use.name, n(use.ms), n(after[i].ms), n(after[i].ms/use.ms)+"×", n(use.peakMB), n(after[i].peakMB))
	}
	return nil
}

type featureUse struct {
	name       string
	ms, peakMB float64
}

func (b *bench) useFeatures(ctx context.Context, shape bulk.Shape) (uses []featureUse, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, runTimeout, errStuck)
	defer cancel()
	db, err := b.newDatabase(ctx, "run", empty)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if err := seed(ctx, db, shape); err != nil {
		return nil, err
	}
	started := time.Now()
	console, err := b.startRedrive(ctx, db, bulk.Config, "hooks,console")
	if err != nil {
		return nil, err
	}
	defer console.Stop()
	uses = append(uses, featureUse{"Start-up", report.Milliseconds(time.Since(started)), console.PeakMB()})
	operator, err := b.signIn(ctx, console)
	if err != nil {
		return nil, err
	}
	for _, s := range b.features(ctx, console, operator) {
		started := time.Now()
		if err := s.run(); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		uses = append(uses, featureUse{s.name, report.Milliseconds(time.Since(started)), console.PeakMB()})
	}
	return uses, nil
}

func (b *bench) features(ctx context.Context, console *running, operator *visitor) []step {
	ask := func(request string) func() error { return func() error { return operator.ask(ctx, request, nil) } }
	steps := []step{
		{"Lookup", ask(`POST /api/v1/lookup {"value":"` + bulk.Email(7) + `"}`)},
		{"Preview an erasure", ask(`POST /api/v1/erasures {"value":"` + bulk.Email(7) + `"}`)},
		{"Preview a replay of the failed events", ask(`POST /api/v1/batches {"action":"replay","filter":{"state":"failed"}}`)},
		{"Export them, redacted", ask(`POST /api/v1/export {"reason":"benchmark","filter":{"state":"failed"}}`)},
		{"Export them, revealed", ask(`POST /api/v1/export {"reason":"benchmark","filter":{"state":"failed"},"reveal":true}`)},
		{"Dismiss them in a batch", func() error { return dismissFailed(ctx, console, operator) }},
		{"Export their audit trail as CSV", ask("GET /api/v1/audit/export?format=csv")},
		{"Export it as JSON Lines", ask("GET /api/v1/audit/export?format=jsonl")},
		{"Verify it", ask("POST /api/v1/audit/verify {}")},
	}
	for _, line := range []string{"version", "check", "migrate", "token list", "audit verify", "audit list", "status", "delays", "review", "events --state pending", "events show " + bulk.EventID(8)} {
		steps = append(steps, step{"`redrive " + line + "`", func() error {
			command := b.redriveCommand(ctx, console.db, strings.Fields(line)...)
			command.Env = append(command.Env, "REDRIVE_URL="+operator.base, "REDRIVE_TOKEN="+operator.token)
			if output, err := command.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
			}
			return nil
		}})
	}
	return steps
}

func dismissFailed(ctx context.Context, console *running, operator *visitor) error {
	var batch struct{ ID, State string }
	if err := operator.ask(ctx, `POST /api/v1/batches {"action":"dismiss","filter":{"state":"failed"}}`, &batch); err != nil {
		return err
	}
	if err := operator.ask(ctx, `POST /api/v1/batches/`+batch.ID+`/start {"reason":"benchmark","rate":1000000}`, nil); err != nil {
		return err
	}
	if err := console.Await(ctx, 50*time.Millisecond, func() (bool, error) {
		err := operator.ask(ctx, "GET /api/v1/batches/"+batch.ID, &batch)
		return batch.State != "running", err
	}); err != nil {
		return err
	}
	return console.db.Expect(ctx, 0, `select count(*) from redrive.counts where status = 'failed'`)
}
