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

// wide uses each feature that needs no worker.
func (b *bench) wide(ctx context.Context) error {
	return b.compareSizes(ctx, "Features", "A tenth of the events have failed.", history(b.scaled(20_000)).Events, b.useFeatures)
}

// compareSizes reports some uses on a number of events, and on ten times as many.
func (b *bench) compareSizes(ctx context.Context, title, note string, events int, use func(context.Context, int) ([]featureUse, error)) error {
	if !b.includes(redrive) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, runTimeout, errStuck)
	defer cancel()
	before, err := use(ctx, events)
	if err != nil {
		return err
	}
	after, err := use(ctx, 10*events)
	if err != nil {
		return err
	}
	table := b.section(title, "One use each, in ms. "+note+" Memory is the server's peak so far, in MB.",
		"Feature", report.Count(events)+" events", report.Count(10*events)+" events", "Ratio", "Memory, small", "Memory, large")
	for i, small := range before {
		n := report.Number
		table.Add(small.name, n(small.ms), n(after[i].ms), n(after[i].ms/small.ms)+"×", n(small.peakMB), n(after[i].peakMB))
	}
	return nil
}

type featureUse struct {
	name       string
	ms, peakMB float64
}

func (b *bench) useFeatures(ctx context.Context, events int) ([]featureUse, error) {
	db, err := b.freshHistory(ctx, history(events))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	started := time.Now()
	console, err := b.startRedrive(ctx, db, bulk.Config, "hooks,console")
	if err != nil {
		return nil, err
	}
	defer console.Stop()
	startUp := featureUse{"Start-up", report.Milliseconds(time.Since(started)), console.PeakMB()}
	operator, err := b.signIn(ctx, console)
	if err != nil {
		return nil, err
	}
	uses, err := timeSteps(console, b.features(ctx, console, operator))
	return append([]featureUse{startUp}, uses...), err
}

func timeSteps(server *running, steps []step) (uses []featureUse, err error) {
	for _, s := range steps {
		started := time.Now()
		if err := s.run(); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		uses = append(uses, featureUse{s.name, report.Milliseconds(time.Since(started)), server.PeakMB()})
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
	if err := runBatch(ctx, console, operator, "dismiss", "failed"); err != nil {
		return err
	}
	return console.db.Expect(ctx, 0, `select count(*) from redrive.counts where status = 'failed'`)
}

// runBatch applies an action to all the events in a state, at the highest rate.
func runBatch(ctx context.Context, console *running, operator *visitor, action, state string) error {
	var batch struct{ ID, State string }
	if err := operator.ask(ctx, fmt.Sprintf(`POST /api/v1/batches {"action":%q,"filter":{"state":%q}}`, action, state), &batch); err != nil {
		return err
	}
	if err := operator.ask(ctx, `POST /api/v1/batches/`+batch.ID+`/start {"reason":"benchmark","rate":1000000}`, nil); err != nil {
		return err
	}
	return console.Await(ctx, 50*time.Millisecond, func() (bool, error) {
		err := operator.ask(ctx, "GET /api/v1/batches/"+batch.ID, &batch)
		return batch.State != "running", err
	})
}
