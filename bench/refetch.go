package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"time"

	"redrive/bench/internal/load"
	"redrive/internal/provider/stripemock"
)

const (
	mockKey  = "sk_live_benchBenchBenchBench"
	mockRate = 10_000 // requests a second: the most that api_rate allows
)

// refetch times the work that asks the provider: events that never arrived are recovered, and then refetched.
func (b *bench) refetch(ctx context.Context) error {
	return b.compareSizes(ctx, "Reconciliation and refetch", "Stripe is a mock on loopback, without its rate limit. Each event is about an object of its own.", b.scaled(1000), b.useProviderAPI)
}

func (b *bench) useProviderAPI(ctx context.Context, events int) ([]featureUse, error) {
	api, err := stripeWith(events)
	if err != nil {
		return nil, err
	}
	stripe := httptest.NewServer(api)
	defer stripe.Close()
	app, err := load.StartApp(ctx, func([]byte) {})
	if err != nil {
		return nil, err
	}
	defer app.Close()
	db, err := b.newDatabase(ctx, "run", empty)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	source := billingSource + fmt.Sprintf("api_key = %q\napi_url = %q\napi_rate = %d\n", mockKey, stripe.URL, mockRate)
	inbox, err := b.startRedrive(ctx, db, source+role{url: app.URL()}.route("latest"), "console,worker")
	if err != nil {
		return nil, err
	}
	defer inbox.Stop()
	operator, err := b.signIn(ctx, inbox)
	if err != nil {
		return nil, err
	}
	since := time.Now().Add(-2 * time.Hour).Format(time.RFC3339)
	delivered := func(calls int) error {
		return inbox.Await(ctx, pollEvery, func() (bool, error) {
			if app.Calls() < calls {
				return false, nil
			}
			return inbox.finished(ctx)
		})
	}
	return timeSteps(inbox, []step{
		{"Reconcile, as a dry run", func() error { return reconcile(ctx, inbox, operator, since, true, events) }},
		{"Reconcile, and deliver what was missing", func() error {
			if err := reconcile(ctx, inbox, operator, since, false, events); err != nil {
				return err
			}
			return delivered(events)
		}},
		{"Reconcile with nothing missing", func() error { return reconcile(ctx, inbox, operator, since, false, 0) }},
		{"Refetch and deliver them in a batch", func() error {
			if err := runBatch(ctx, inbox, operator, "refetch", "done"); err != nil {
				return err
			}
			return errors.Join(delivered(2*events), db.Expect(ctx, events, `select count(*) from redrive.attempts where fetched and outcome = 'applied'`))
		}},
	})
}

// stripeWith has events of the last hour, and their objects.
func stripeWith(count int) (*stripemock.API, error) {
	api, events := stripemock.New(mockKey), load.NewEvents(1<<39)
	api.SetRateLimit(2*mockRate, 2*mockRate)
	hourAgo := time.Now().Unix() - 3600
	for n := range count {
		body := events.Append(nil, n)
		var event struct {
			Created int64
			Data    struct{ Object json.RawMessage }
		}
		if err := json.Unmarshal(body, &event); err != nil {
			return nil, err
		}
		api.AddEvent(bytes.Replace(body, fmt.Append(nil, event.Created), fmt.Append(nil, hourAgo+int64(3000*n/count)), 1))
		api.SetObject("", event.Data.Object)
	}
	return api, nil
}

func reconcile(ctx context.Context, inbox *running, operator *visitor, since string, dryRun bool, missing int) error {
	var request struct{ Seq int64 }
	if err := operator.ask(ctx, fmt.Sprintf(`POST /api/v1/sources/billing/reconcile {"reason":"benchmark","since":%q,"dry_run":%t}`, since, dryRun), &request); err != nil {
		return err
	}
	run := fmt.Sprintf(` from redrive.reconcile_runs where seq = %d and finished_at is not null`, request.Seq)
	if err := inbox.Await(ctx, pollEvery, func() (bool, error) {
		ended, err := inbox.db.Int(ctx, `select count(*)`+run)
		return ended > 0, err
	}); err != nil {
		return err
	}
	return inbox.db.Expect(ctx, missing, `select missing`+run+` and error = ''`)
}
