package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/bench/internal/report"
	"redrive/internal/testkit/bulk"
)

const replayed = 10_000

func (b *bench) replay(ctx context.Context) error {
	got, err := b.compare(ctx, "Queue a replay", []string{redrive, riverUI}, func(ctx context.Context, contender string) (result, error) {
		if contender == riverUI {
			return b.retryInRiverUI(ctx)
		}
		return b.replayBatch(ctx)
	})
	if err == nil {
		b.judge("Events a second, queueing a replay of "+report.Count(b.scaled(replayed)), got[redrive].rate, riverUI, got[riverUI].rate, atLeast(4))
	}
	return err
}

// replayBatch times a previewed batch from its start until every event is pending.
func (b *bench) replayBatch(ctx context.Context) (got result, err error) {
	n := b.scaled(replayed)
	db, err := b.freshHistory(ctx, bulk.Shape{Events: 4 * n, Failed: n})
	if err != nil {
		return got, err
	}
	defer db.Close()
	console, err := b.startRedrive(ctx, db, bulk.Config, "console")
	if err != nil {
		return got, err
	}
	defer console.Stop()
	operator, err := b.signIn(ctx, console)
	if err != nil {
		return got, err
	}
	var batch struct{ ID string }
	if err := operator.ask(ctx, `POST /api/v1/batches {"action":"replay","filter":{"state":"failed"}}`, &batch); err != nil {
		return got, err
	}
	got, err = b.measure(ctx, console, func() (int, error) {
		if err := operator.ask(ctx, `POST /api/v1/batches/`+batch.ID+`/start {"reason":"benchmark","rate":1000000}`, nil); err != nil {
			return 0, err
		}
		return n, console.Await(ctx, 20*time.Millisecond, func() (bool, error) {
			pending, err := db.Int(ctx, `select count(*) from redrive.queue`)
			return pending == n, err
		})
	})
	return got, errors.Join(err, db.Expect(ctx, n, `select count(*) from redrive.audit where action = 'replay' and event <> 0 and allowed`))
}

func (b *bench) retryInRiverUI(ctx context.Context) (got result, err error) {
	const mostIDs = 1000 // in one request
	ui, err := b.startRiverUI(ctx)
	if err != nil {
		return got, err
	}
	defer ui.db.Close()
	defer ui.Stop()
	if err := ui.db.Run(ctx, `update river_job set state = 'discarded', finalized_at = created_at where state = 'available'`, "vacuum"); err != nil {
		return got, err
	}
	rows, _ := ui.db.Query(ctx, `select '"' || id || '"' from river_job where state = 'discarded' order by id desc limit $1`, b.scaled(replayed))
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return got, err
	}
	operator := visitor{base: "http://" + ui.console}
	got, err = b.measure(ctx, ui, func() (int, error) {
		for some := range slices.Chunk(ids, mostIDs) {
			if err := operator.ask(ctx, fmt.Sprintf(`POST /api/jobs/retry {"ids":[%s]}`, strings.Join(some, ",")), nil); err != nil {
				return 0, err
			}
		}
		return len(ids), nil
	})
	return got, errors.Join(err, ui.db.Expect(ctx, b.scaled(replayed), `select count(*) from river_job where state = 'available'`))
}
