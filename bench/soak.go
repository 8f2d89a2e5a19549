package main

import (
	"context"
	"log"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"redrive/bench/internal/load"
	"redrive/bench/internal/report"
)

const (
	soakRate      = 3000 // events a second: ten minutes of them fill about 7 GB
	soakIntervals = 10
)

func (b *bench) soakPlainly(ctx context.Context) error { return b.runSoak(ctx, "Soak", false) }

func (b *bench) soakWithSnapshot(ctx context.Context) error {
	return b.runSoak(ctx, "Soak with an old snapshot held open", true)
}

func (b *bench) runSoak(ctx context.Context, title string, snapshot bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, b.soak+runTimeout, errStuck)
	defer cancel()
	inbox, stop, err := b.startWithApp(ctx, "hooks,worker,console")
	if err != nil {
		return err
	}
	defer stop()
	viewer, err := b.signIn(ctx, inbox)
	if err != nil {
		return err
	}
	if snapshot {
		tx, err := inbox.db.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
		if err != nil {
			return err
		}
		defer tx.Rollback(context.WithoutCancel(ctx))
		if _, err := tx.Exec(ctx, `select from pg_class limit 1`); err != nil {
			return err
		}
	}
	table := b.section(title, "One process receives, delivers and serves ten pages a second. It is offered "+report.Count(soakRate)+" events a second.",
		"Until", "Acknowledged/s", "Done/s", "Ack p99 ms", "Page p95 ms", "Pending", "Queue MB", "Peak MB")
	provider := &load.Provider{Address: inbox.hooks, Connections: connections, Requests: load.NewEvents(manyObjects).Signed, Rate: soakRate}
	began, doneBefore := time.Now(), 0
	for range soakIntervals {
		started, length := time.Now(), b.soak/soakIntervals
		var acks, pages []time.Duration
		var group errgroup.Group
		group.Go(func() (err error) { acks, err = provider.SendFor(ctx, length); return err })
		group.Go(func() (err error) { pages, err = viewer.browse(ctx, length); return err })
		if err := group.Wait(); err != nil {
			return err
		}
		var done, pending int
		var queueBytes float64
		if err := inbox.db.QueryRow(ctx, `select coalesce(sum(n) filter (where status = 'done'), 0)::bigint, coalesce(sum(n) filter (where status < 'done'), 0)::bigint,
			pg_total_relation_size('redrive.queue')::float8 from redrive.counts`).Scan(&done, &pending, &queueBytes); err != nil {
			return err
		}
		n, seconds := report.Number, time.Since(started).Seconds()
		row := []string{
			time.Since(began).Round(time.Second).String(), n(float64(len(acks)) / seconds), n(float64(done-doneBefore) / seconds),
			n(report.Milliseconds(report.Percentile(acks, 99))), n(report.Milliseconds(report.Percentile(pages, 95))),
			report.Count(pending), n(queueBytes / 1e6), n(inbox.PeakMB()),
		}
		table.Add(row...)
		log.Println(title, row)
		doneBefore = done
	}
	b.peakMB = max(b.peakMB, inbox.PeakMB())
	if err := inbox.Await(ctx, time.Second, func() (bool, error) { return inbox.finished(ctx) }); err != nil {
		return err
	}
	return inbox.expectDone(ctx, provider.Acknowledged())
}

func (v *visitor) browse(ctx context.Context, length time.Duration) (waits []time.Duration, err error) {
	const pause = 100 * time.Millisecond
	pages := []string{"/", "/events", "/delays", "/review", "/events?state=pending", "/api/v1/summary"}
	for end := time.Now().Add(length - pause); time.Now().Before(end); time.Sleep(pause - waits[len(waits)-1]) {
		started := time.Now()
		if err := v.ask(ctx, "GET "+pages[len(waits)%len(pages)], nil); err != nil {
			return nil, err
		}
		waits = append(waits, time.Since(started))
	}
	return waits, nil
}
