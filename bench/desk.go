package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/bench/internal/rig"
	"redrive/internal/testkit/bulk"
)

// desk is a console over a seeded history, with someone signed in.
type desk struct {
	*running
	shape  bulk.Shape
	viewer *visitor
	failed []string          // the ids of events to act on
	values *strings.Replacer // of the words after a $
	waits  map[string][]time.Duration
}

func (b *bench) openDesk(ctx context.Context, shape bulk.Shape, open func(context.Context, bulk.Shape) (*rig.Database, error)) (*desk, error) {
	db, err := open(ctx, shape)
	if err != nil {
		return nil, err
	}
	d := &desk{shape: shape, waits: map[string][]time.Duration{}}
	if d.running, err = b.startRedrive(ctx, db, bulk.Config, "console"); err != nil {
		db.Close()
		return nil, err
	}
	if d.viewer, err = b.signIn(ctx, d.running); err == nil {
		err = d.findValues(ctx)
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *desk) close() {
	d.Stop()
	d.db.Close()
}

func (d *desk) findValues(ctx context.Context) (err error) {
	rows, _ := d.db.Query(ctx, `select event::text from redrive.settled s where status = 'failed' order by s.event desc limit $1`, warmUps+actionsTimed)
	if d.failed, err = pgx.CollectRows(rows, pgx.RowTo[string]); err != nil {
		return err
	}
	if len(d.failed) < warmUps+actionsTimed {
		return fmt.Errorf("earlier runs have replayed the failed events of %s; use -reseed", d.db.Name)
	}
	var batch struct{ ID string }
	if err := d.viewer.ask(ctx, `POST /api/v1/batches {"action":"replay","events":["`+strings.Join(d.failed, `","`)+`"]}`, &batch); err != nil {
		return err
	}
	var page struct {
		Cursor string `json:"next_cursor"`
	}
	if err := d.viewer.ask(ctx, "GET /api/v1/events?to="+daysAgo(6), &page); err != nil {
		return err
	}
	d.values = strings.NewReplacer("$ID", d.failed[0], "$EVENT", bulk.EventID(d.shape.Events/2), "$OBJECT", bulk.ObjectID(d.shape.Events/3),
		"$PAST", daysAgo(15), "$BATCH", batch.ID, "$CURSOR", page.Cursor)
	return nil
}

func daysAgo(days int) string { return time.Now().AddDate(0, 0, -days).UTC().Format(time.RFC3339) }

// time makes a request once, and records its wait.
func (d *desk) time(ctx context.Context, request string) error {
	each := d.failed[len(d.waits[request])%len(d.failed)]
	wait, err := d.viewer.time(ctx, strings.Replace(d.values.Replace(request), "$EACH", each, 1))
	d.waits[request] = append(d.waits[request], wait)
	return err
}

func (d *desk) checkCounts(ctx context.Context) error {
	var summary struct{ States map[string]int }
	if err := d.viewer.ask(ctx, "GET /api/v1/summary", &summary); err != nil {
		return err
	}
	// A replay moves an event from one to the other.
	if summary.States["failed"]+summary.States["pending"] != d.shape.Failed+d.shape.Pending {
		return fmt.Errorf("wrong result: the summary of %+v is %v", d.shape, summary.States)
	}
	for state, n := range summary.States {
		count := `select count(*) from redrive.settled where status = '` + state + `'`
		if state == "pending" {
			count = `select count(*) from redrive.queue`
		}
		if err := d.db.Expect(ctx, n, count); err != nil {
			return err
		}
	}
	return nil
}
