package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"redrive/internal/testkit/bulk"
)

func (b *bench) retention(ctx context.Context) error {
	return b.compareSizes(ctx, "Retention", "It rests three times as long as it works.", history(b.scaled(4000)).Events, b.useRetention)
}

// useRetention shortens the retention of a month of finished events to an hour.
func (b *bench) useRetention(ctx context.Context, events int) ([]featureUse, error) {
	db, err := b.freshHistory(ctx, bulk.Shape{Events: events})
	if err != nil {
		return nil, err
	}
	defer db.Close()
	// Retention never opens a payload, so filler of the usual size will do.
	if err := db.Run(ctx, `insert into redrive.payloads select event, array[hash], repeat('x', 2500)::bytea from redrive.lookups
		order by event on conflict do nothing`, `vacuum (analyze)`); err != nil {
		return nil, err
	}
	const provider = "provider = \"stripe\"\n"
	worker, err := b.startRedrive(ctx, db, strings.ReplaceAll(bulk.Config, provider, provider+"keep_events = \"1h\"\n"), "worker")
	if err != nil {
		return nil, err
	}
	defer worker.Stop()
	const expired = `event < redrive.first_event_id(now() - interval '2 hours')`
	uses, err := timeSteps(worker, []step{{"Remove the events and their payloads", func() error {
		return worker.Await(ctx, 50*time.Millisecond, func() (bool, error) {
			left, err := db.Int(ctx, `select count(*) from (select from redrive.settled where status = 'done' and `+expired+` order by event desc limit 1) newest`)
			return left == 0, err
		})
	}}})
	return uses, errors.Join(err, db.Expect(ctx, 0, `select count(*) from redrive.payloads left join redrive.settled using (event) where status is null`))
}
