package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"redrive/bench/internal/report"
	"redrive/internal/testkit/bulk"
)

// consoleRequests are the reads of the pages and the API. Each word after a $ is filled in from the database.
func consoleRequests() (requests []string) {
	for filter := range strings.FieldsSeq(`limit=50 state=failed state=pending state=done state=conflict status=held_order
		source=marketplace route=ledger type=invoice.type_59 type=no.such_type source=marketplace&route=ledger
		state=failed&route=fulfilment&type=checkout.type_0 cause=5 to=$PAST from=$PAST&state=failed to=$PAST&state=failed
		q=$EVENT q=$OBJECT q=nothing`) {
		requests = append(requests, "GET /events?"+filter, "GET /api/v1/events?"+filter)
	}
	for path := range strings.FieldsSeq(`/ /?period=week /delays /rejections /review /review/5 /lookup /me /batches /batches/new /audit /audit/access
		/erasure /events/$ID /events/$ID/replay /events/$ID/escalate /routes/ledger/pause /metrics`) {
		requests = append(requests, "GET "+path)
	}
	for path := range strings.FieldsSeq(`me summary overview overview?period=week delays rejections filters causes causes/5 events/$ID
		batches audit audit?event=$ID audit?actor=nobody audit/status audit/holders`) {
		requests = append(requests, "GET /api/v1/"+path)
	}
	return append(requests, "POST /lookup value="+bulk.Email(7), `POST /api/v1/lookup {"value":"`+bulk.Email(7)+`"}`, `POST /api/v1/lookup {"value":"nobody@example.com"}`)
}

var riverUIFilters = strings.Fields(`state=completed state=discarded state=retryable state=completed&kinds=type_7
	state=completed&kinds=nothing state=completed&queues=nothing state=completed&priorities=4 state=completed&tags=nothing`)

func (b *bench) console(ctx context.Context) error {
	slowestFilter, err := b.timeRiverUI(ctx)
	if err != nil || !b.includes(redrive) {
		return err
	}
	small, large := history(10_000), history(b.scaled(10_000_000))
	before, err := b.timeConsole(ctx, small)
	if err != nil {
		return err
	}
	after, err := b.timeConsole(ctx, large)
	if err != nil {
		return err
	}
	table := b.section("Console", "The p95 in ms. The counts by state were checked against the tables at both sizes.",
		"Request", report.Count(small.Events)+" events", report.Count(large.Events)+" events", "Ratio")
	requests, slowest, steepest := consoleRequests(), 0, 0
	for i, request := range requests {
		table.Add("`"+request+"`", report.Number(before[i]), report.Number(after[i]), report.Number(after[i]/before[i])+"×")
		if after[i] > after[slowest] {
			slowest = i
		}
		if after[i]/before[i] > after[steepest]/before[steepest] {
			steepest = i
		}
	}
	at := "p95 ms at " + report.Count(large.Events) + " events, "
	b.judge(at+"worst growth: `"+requests[steepest]+"`", after[steepest], "at 10,000", before[steepest], atMost(2))
	b.judge(at+"slowest: `"+requests[slowest]+"`", after[slowest], "river-ui's slowest filter", slowestFilter, atMost(0.1))
	return nil
}

func (b *bench) timeConsole(ctx context.Context, shape bulk.Shape) (p95s []float64, err error) {
	db, err := b.keptHistory(ctx, shape)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	console, err := b.startRedrive(ctx, db, bulk.Config, "console")
	if err != nil {
		return nil, err
	}
	defer console.Stop()
	viewer, err := b.signIn(ctx, console)
	if err != nil {
		return nil, err
	}
	failed, err := db.Int(ctx, `select max(event) from redrive.settled where status = 'failed'`)
	if err != nil {
		return nil, err
	}
	values := strings.NewReplacer("$ID", fmt.Sprint(failed), "$EVENT", bulk.EventID(shape.Events/2), "$OBJECT", bulk.ObjectID(shape.Events/3),
		"$PAST", time.Now().AddDate(0, 0, -15).UTC().Format(time.RFC3339))
	for _, request := range consoleRequests() {
		p95, err := viewer.p95(ctx, values.Replace(request), 20*b.rounds)
		if err != nil {
			return nil, err
		}
		p95s = append(p95s, p95)
	}
	b.peakMB = max(b.peakMB, console.PeakMB())

	var summary struct{ States map[string]int }
	if err := viewer.ask(ctx, "GET /api/v1/summary", &summary); err != nil {
		return nil, err
	}
	if summary.States["failed"] != shape.Failed || summary.States["pending"] != shape.Pending {
		return nil, fmt.Errorf("wrong result: the summary of %+v is %v", shape, summary.States)
	}
	for state, n := range summary.States {
		count := `select count(*) from redrive.settled where status = '` + state + `'`
		if state == "pending" {
			count = `select count(*) from redrive.queue`
		}
		if err := db.Expect(ctx, n, count); err != nil {
			return nil, err
		}
	}
	return p95s, nil
}

func (b *bench) timeRiverUI(ctx context.Context) (slowest float64, err error) {
	if !b.includes(riverUI) {
		return 0, nil
	}
	ui, err := b.startRiverUI(ctx)
	if err != nil {
		return 0, err
	}
	defer ui.db.Close()
	defer ui.Stop()
	table := b.section("River UI", "At "+report.Count(b.scaled(1_000_000))+" jobs without payloads.", "Filter", "p95 ms")
	viewer := visitor{base: "http://" + ui.console}
	for _, filter := range riverUIFilters {
		p95, err := viewer.p95(ctx, "GET /api/jobs?limit=50&"+filter, 20)
		if err != nil {
			return 0, err
		}
		table.Add("`"+filter+"`", report.Number(p95))
		slowest = max(slowest, p95)
	}
	return slowest, nil
}

// p95 is in milliseconds, once the statements are prepared and planned.
func (v *visitor) p95(ctx context.Context, request string, samples int) (float64, error) {
	const warmUp = 8
	var waits []time.Duration
	for range warmUp + samples {
		started := time.Now()
		if err := v.ask(ctx, request, nil); err != nil {
			return 0, err
		}
		waits = append(waits, time.Since(started))
	}
	return report.Milliseconds(report.Percentile(waits[warmUp:], 95)), nil
}
