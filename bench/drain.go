package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"redrive/bench/internal/load"
	"redrive/bench/internal/report"
	"redrive/bench/internal/rig"
)

const (
	backlogEvents  = 100_000
	backlogObjects = 10_000
	pollEvery      = 10 * time.Millisecond
)

// ledger is the application of the SQL scenarios: a row for each event, numbered as it was applied.
const ledger = `
create schema shop;
create table shop.ledger (entry bigserial primary key, event_id text not null, object_id text not null, created bigint not null, amount int not null);
create function shop.apply(event jsonb) returns void language plpgsql as $$ begin
	insert into shop.ledger (event_id, object_id, created, amount)
	values (event->>'event_id', event#>>'{payload,data,object,id}', (event#>>'{payload,created}')::bigint, (event#>>'{payload,data,object,amount}')::int);
end $$`

func (b *bench) drainToHTTP(ctx context.Context) error {
	got, err := b.compare(ctx, "Drain to HTTP", []string{redrive, river}, b.drainOnceToHTTP)
	if err == nil {
		b.judge(b.draining("an HTTP handler"), got[redrive].rate, river, got[river].rate, atLeast(2))
	}
	return err
}

func (b *bench) drainHistoryToHTTP(ctx context.Context) error {
	got, err := b.compare(ctx, "Drain to HTTP in order", []string{redriveHistory, river}, b.drainOnceToHTTP)
	if err == nil {
		b.judge(b.draining("an HTTP handler")+b.inOrder(), got[redriveHistory].rate, "river, unordered", got[river].rate, atLeast(2))
	}
	return err
}

func (b *bench) drainToSQL(ctx context.Context) error {
	got, err := b.compare(ctx, "Drain to SQL", []string{redrive, redriveHistory, river}, b.drainOnceToSQL)
	if err == nil {
		b.judge(b.draining("a SQL handler"), got[redrive].rate, river, got[river].rate, atLeast(2))
		b.judge(b.draining("a SQL handler")+b.inOrder(), got[redriveHistory].rate, "river, unordered", got[river].rate, atLeast(2))
	}
	return err
}

func (b *bench) draining(handler string) string {
	return fmt.Sprintf("Events a second, draining %s to %s", report.Count(b.scaled(backlogEvents)), handler)
}

func (b *bench) inOrder() string {
	return fmt.Sprintf(", `history` over %s objects", report.Count(b.scaled(backlogObjects)))
}

func (b *bench) drainOnceToHTTP(ctx context.Context, contender string) (result, error) {
	events := load.NewEvents(b.scaled(backlogObjects))
	calls := make([]atomic.Int32, b.scaled(backlogEvents))
	latest := make([]atomic.Int64, b.scaled(backlogObjects))
	var overtaken atomic.Int64
	app, err := load.StartApp(ctx, func(body []byte) {
		if n := load.Number(body); n >= 0 && n < len(calls) {
			calls[n].Add(1)
			if latest[events.Object(n)].Swap(int64(n)) > int64(n) {
				overtaken.Add(1)
			}
		}
	})
	if err != nil {
		return result{}, err
	}
	defer app.Close()
	db, err := b.copyOfBacklog(ctx, contender)
	if err != nil {
		return result{}, err
	}
	defer db.Close()

	got, err := b.drain(ctx, contender, db, role{url: app.URL()}, func() (int, error) { return app.Calls(), nil })
	if err != nil {
		return got, err
	}
	for n := range calls {
		if times := calls[n].Load(); times != 1 {
			return got, fmt.Errorf("wrong result: event %d reached the application %d times", n, times)
		}
	}
	if contender == redriveHistory && overtaken.Load() > 0 {
		return got, fmt.Errorf("wrong result: %d events came out of order", overtaken.Load())
	}
	return got, nil
}

func (b *bench) drainOnceToSQL(ctx context.Context, contender string) (result, error) {
	db, err := b.copyOfBacklog(ctx, contender)
	if err != nil {
		return result{}, err
	}
	defer db.Close()
	if err := db.Run(ctx, ledger); err != nil {
		return result{}, err
	}
	got, err := b.drain(ctx, contender, db, role{function: "shop.apply"}, func() (int, error) {
		return db.Int(ctx, `select last_value from shop.ledger_entry_seq`)
	})
	if err != nil {
		return got, err
	}
	if contender == redriveHistory {
		err = db.Expect(ctx, 0, `select count(*) from (
			select created < lag(created) over (partition by object_id order by entry) as overtaken from shop.ledger) entries where overtaken`)
	}
	return got, errors.Join(err,
		db.Expect(ctx, b.scaled(backlogEvents), `select count(*) from shop.ledger`),
		db.Expect(ctx, b.scaled(backlogEvents), `select count(distinct event_id) from shop.ledger`))
}

// drain times a worker from its first call until the database records every event as done.
func (b *bench) drain(ctx context.Context, contender string, db *rig.Database, r role, calls func() (int, error)) (result, error) {
	worker, err := b.start(ctx, contender, db, r)
	if err != nil {
		return result{}, err
	}
	defer worker.Stop()
	total := b.scaled(backlogEvents)
	// Calls made while it was starting are left out, along with their time.
	var early int
	if err := worker.Await(ctx, time.Millisecond, func() (_ bool, err error) {
		early, err = calls()
		return early > 1, err
	}); err != nil {
		return result{}, err
	}
	got, err := b.measure(ctx, worker, func() (int, error) {
		return total - early, worker.Await(ctx, pollEvery, func() (bool, error) {
			if n, err := calls(); n < total || err != nil {
				return false, err
			}
			return worker.finished(ctx)
		})
	})
	if err != nil {
		return got, err
	}
	return got, worker.expectDone(ctx, total)
}

// copyOfBacklog fills a contender's backlog the first time, and gives each run a copy.
func (b *bench) copyOfBacklog(ctx context.Context, contender string) (*rig.Database, error) {
	name := "backlog_" + strings.ReplaceAll(contender, "-", "_")
	if !slices.Contains(b.scratch, name) {
		if err := b.fillBacklog(ctx, contender, name); err != nil {
			return nil, fmt.Errorf("fill the backlog: %w", err)
		}
	}
	return b.newDatabase(ctx, "run", name)
}

func (b *bench) fillBacklog(ctx context.Context, contender, name string) error {
	db, err := b.newDatabase(ctx, name, empty)
	if err != nil {
		return err
	}
	defer db.Close()
	events, objects := b.scaled(backlogEvents), b.scaled(backlogObjects)
	var receiver *running
	if contender == river {
		receiver, err = b.startPeer(ctx, river, db, "-backlog", strconv.Itoa(events), "-objects", strconv.Itoa(objects))
	} else {
		receiver, err = b.start(ctx, contender, db, role{receive: true})
	}
	if err != nil {
		return err
	}
	defer receiver.Stop()
	if contender != river {
		provider := &load.Provider{Address: receiver.hooks, Connections: connections, Requests: load.NewEvents(objects).Signed}
		if _, err := provider.SendCount(ctx, events); err != nil {
			return err
		}
	}
	// Autovacuum would have been here in the time that a real backlog takes to build up.
	return errors.Join(db.Run(ctx, "vacuum (analyze)"), receiver.expectStored(ctx, events))
}
