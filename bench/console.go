package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"redrive/bench/internal/report"
	"redrive/internal/testkit/bulk"
)

// consoleReads are the reads of the pages and the API. Each word after a $ is filled in from the database.
func consoleReads() (requests []string) {
	for filter := range strings.FieldsSeq(`limit=50 state=failed state=pending state=done state=conflict status=held_order
		source=marketplace route=ledger type=invoice.type_59 type=no.such_type source=marketplace&route=ledger
		state=failed&route=fulfilment&type=checkout.type_0 cause=5 to=$PAST from=$PAST&state=failed to=$PAST&state=failed
		q=$EVENT q=$OBJECT q=nothing cursor=$CURSOR state=failed&cursor=$CURSOR`) {
		requests = append(requests, "GET /events?"+filter, "GET /api/v1/events?"+filter)
	}
	for path := range strings.FieldsSeq(`/ /?period=week /delays /rejections /review /review/5 /lookup /me /batches /batches/new /batches/$BATCH
		/audit /audit/access /erasure /events/$ID /events/$ID/replay /events/$ID/escalate /routes/ledger/pause /metrics`) {
		requests = append(requests, "GET "+path)
	}
	for path := range strings.FieldsSeq(`me summary overview overview?period=week delays rejections filters causes causes/5 events/$ID
		batches batches/$BATCH batches/$BATCH/items audit audit?event=$ID audit?actor=nobody audit/status audit/holders`) {
		requests = append(requests, "GET /api/v1/"+path)
	}
	return append(requests, "POST /lookup value="+bulk.Email(7), `POST /api/v1/lookup {"value":"`+bulk.Email(7)+`"}`, `POST /api/v1/lookup {"value":"nobody@example.com"}`)
}

// consoleActions each take the same events in turn as $EACH. Only the last one moves them for good.
func consoleActions() (requests []string) {
	for _, action := range []string{"reveal", "dismiss", "restore", "replay"} {
		requests = append(requests, "POST /api/v1/events/$EACH/"+action+` {"reason":"benchmark"}`)
	}
	return append([]string{`POST /api/v1/events/$EACH/notes {"text":"benchmark"}`}, requests...)
}

var riverUIFilters = strings.Fields(`state=completed state=discarded state=retryable state=completed&kinds=type_7
	state=completed&kinds=nothing state=completed&queues=nothing state=completed&priorities=4 state=completed&tags=nothing`)

const (
	warmUps        = 8 // prepare and plan the statements
	actionsTimed   = 100
	fewestPerRound = 50
	timePerRound   = 150 * time.Millisecond // a quick read gets more samples, because one hiccup weighs more in it
)

func (b *bench) console(ctx context.Context) error {
	slowestFilter, err := b.timeRiverUI(ctx)
	if err != nil || !b.includes(redrive) {
		return err
	}
	large, err := b.openDesk(ctx, history(b.scaled(10_000_000)), b.keptHistory)
	if err != nil {
		return err
	}
	defer large.close()
	small, err := b.openDesk(ctx, history(10_000), b.freshHistory)
	if err != nil {
		return err
	}
	defer small.close()
	if err := b.timeDesks(ctx, small, large); err != nil {
		return err
	}
	b.peakMB = max(b.peakMB, small.PeakMB(), large.PeakMB())
	b.reportConsole(small, large, slowestFilter)
	return nil
}

// timeDesks alternates between the desks request by request, and spreads each read's samples
// over the rounds, so that whatever else the machine does falls on both alike.
func (b *bench) timeDesks(ctx context.Context, desks ...*desk) error {
	sample := func(request string, more func(taken int) bool) error {
		for taken := 0; more(taken); taken++ {
			for _, d := range desks {
				if err := d.time(ctx, request); err != nil {
					return err
				}
			}
		}
		return nil
	}
	for range b.rounds {
		for _, request := range consoleReads() {
			started := time.Now()
			if err := sample(request, func(taken int) bool {
				return taken < fewestPerRound || time.Since(started) < timePerRound
			}); err != nil {
				return err
			}
		}
	}
	for _, request := range consoleActions() {
		if err := sample(request, func(taken int) bool { return taken < warmUps+actionsTimed }); err != nil {
			return err
		}
	}
	for _, d := range desks {
		if err := d.checkCounts(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) reportConsole(small, large *desk, slowestFilter float64) {
	p95 := func(d *desk, request string) float64 { return warmPercentile(d.waits[request], 95) }
	growth := func(request string) float64 { return p95(large, request) / p95(small, request) }
	events := report.Count(large.shape.Events) + " events"
	table := b.section("Console", "In ms. The two sizes took turns, and their counts by state were checked against the tables.",
		"Request", "Samples", "p95, "+report.Count(small.shape.Events)+" events", "p95, "+events, "Ratio", "Median, small", "Median, large")
	requests := slices.Concat(consoleReads(), consoleActions())
	slowest, steepest := requests[0], requests[0]
	for _, request := range requests {
		n := report.Number
		table.Add("`"+request+"`", report.Count(len(large.waits[request])-warmUps), n(p95(small, request)), n(p95(large, request)), n(growth(request))+"×",
			n(warmPercentile(small.waits[request], 50)), n(warmPercentile(large.waits[request], 50)))
		if p95(large, request) > p95(large, slowest) {
			slowest = request
		}
		if growth(request) > growth(steepest) {
			steepest = request
		}
	}
	at := "p95 ms at " + events + ", "
	b.judge(at+"worst growth: `"+steepest+"`", p95(large, steepest), "at 10,000", p95(small, steepest), atMost(2))
	b.judge(at+"slowest: `"+slowest+"`", p95(large, slowest), "river-ui's slowest filter", slowestFilter, atMost(0.1))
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
		waits := make([]time.Duration, warmUps+fewestPerRound)
		for i := range waits {
			if waits[i], err = viewer.time(ctx, "GET /api/jobs?limit=50&"+filter); err != nil {
				return 0, err
			}
		}
		p95 := warmPercentile(waits, 95)
		table.Add("`"+filter+"`", report.Number(p95))
		slowest = max(slowest, p95)
	}
	return slowest, nil
}

// warmPercentile is in milliseconds.
func warmPercentile(waits []time.Duration, percentile float64) float64 {
	return report.Milliseconds(report.Percentile(waits[warmUps:], percentile))
}
