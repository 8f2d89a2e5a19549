package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/bench/internal/report"
	"redrive/bench/internal/rig"
)

// A run that takes longer is stuck.
const runTimeout = 5 * time.Minute

var errStuck = fmt.Errorf("not finished after %s", runTimeout)

// result is what one run measured. Zero means not measured.
type result struct {
	rate, p50, p99, peakMB          float64
	ownCPU, postgresCPU, harnessCPU float64 // microseconds an event
	idlePercent, walBytes           float64
}

func (r *result) figures() []*float64 {
	return []*float64{&r.rate, &r.p50, &r.p99, &r.peakMB, &r.ownCPU, &r.postgresCPU, &r.harnessCPU, &r.idlePercent, &r.walBytes}
}

func (r *result) setWaits(waits []time.Duration) {
	r.p50, r.p99 = report.Milliseconds(report.Percentile(waits, 50)), report.Milliseconds(report.Percentile(waits, 99))
}

func (r *result) String() string {
	n := report.Number
	return fmt.Sprintf("%s/s, p50 %s ms, p99 %s ms, %s MB, CPU µs own %s + PG %s + harness %s, idle %s%%, WAL %s B",
		n(r.rate), n(r.p50), n(r.p99), n(r.peakMB), n(r.ownCPU), n(r.postgresCPU), n(r.harnessCPU), n(r.idlePercent), n(r.walBytes))
}

// measure times work, which says how many events it dealt with.
func (b *bench) measure(ctx context.Context, r *running, work func() (events int, err error)) (result, error) {
	const walPosition = `select (pg_current_wal_insert_lsn() - '0/0')::bigint`
	if b.statements {
		if err := b.postgres.Admin.Run(ctx, `create extension if not exists pg_stat_statements`, `select pg_stat_statements_reset()`); err != nil {
			return result{}, err
		}
	}
	walBefore, err := b.postgres.Admin.Int(ctx, walPosition)
	if err != nil {
		return result{}, err
	}
	before, started := rig.ReadUsage(r.Process, b.postgres), time.Now()
	events, err := work()
	took, used := time.Since(started), rig.ReadUsage(r.Process, b.postgres).Since(before)
	if err != nil {
		return result{}, err
	}
	walAfter, err := b.postgres.Admin.Int(ctx, walPosition)
	each := func(d time.Duration) float64 { return float64(d.Microseconds()) / float64(events) }
	return result{
		rate: float64(events) / took.Seconds(), peakMB: r.PeakMB(),
		ownCPU: each(used.Contender), postgresCPU: each(used.Postgres), harnessCPU: each(used.Harness),
		idlePercent: 100 * used.Idle.Seconds() / took.Seconds() / float64(runtime.NumCPU()),
		walBytes:    float64(walAfter-walBefore) / float64(events),
	}, errors.Join(err, b.logStatements(ctx, events))
}

func (b *bench) logStatements(ctx context.Context, events int) error {
	if !b.statements {
		return nil
	}
	var line string
	rows, _ := b.postgres.Admin.Query(ctx, `
		select format('%8s µs an event (%s planning) %7s calls  %s', round(((total_exec_time + total_plan_time) * 1000 / $1)::numeric, 1),
		              round((total_plan_time * 1000 / $1)::numeric, 1), calls, left(regexp_replace(query, '\s+', ' ', 'g'), 140))
		from pg_stat_statements order by total_exec_time + total_plan_time desc limit 10`, events)
	_, err := pgx.ForEachRow(rows, []any{&line}, func() error {
		log.Print(line)
		return nil
	})
	return err
}

// compare has the contenders take turns, a different one first in each round, and returns their medians.
func (b *bench) compare(ctx context.Context, work string, contenders []string, run func(ctx context.Context, contender string) (result, error)) (map[string]result, error) {
	contenders = slices.DeleteFunc(contenders, func(name string) bool { return !b.includes(name) })
	rounds := map[string][]result{}
	for round := range b.rounds {
		for i := range contenders {
			name := contenders[(i+round)%len(contenders)]
			if err := b.postgres.Admin.Run(ctx, "checkpoint"); err != nil {
				return nil, err
			}
			bounded, cancel := context.WithTimeoutCause(ctx, runTimeout, errStuck)
			r, err := run(bounded, name)
			cancel()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			log.Printf("%s, %s: %s", work, name, &r)
			rounds[name] = append(rounds[name], r)
		}
	}
	medians := map[string]result{}
	for _, name := range contenders {
		medians[name] = b.summarise(work, name, rounds[name])
	}
	return medians, nil
}

func (b *bench) summarise(work, contender string, rounds []result) (median result) {
	var low, high result
	for i, figure := range median.figures() {
		var samples []float64
		for _, r := range rounds {
			samples = append(samples, *r.figures()[i])
		}
		*figure, *low.figures()[i], *high.figures()[i] = report.Percentile(samples, 50), slices.Min(samples), slices.Max(samples)
	}
	if median.peakMB = high.peakMB; isRedrive(contender) {
		b.peakMB = max(b.peakMB, high.peakMB)
	}
	cells := []string{work, contender}
	for _, figure := range median.figures() {
		cells = append(cells, report.Number(*figure))
	}
	spread := "–"
	if median.rate > 0 {
		spread = report.Number(low.rate) + "–" + report.Number(high.rate)
	}
	b.runs.Add(slices.Insert(cells, 3, spread)...)
	return median
}

// target bounds the ratio of Redrive's figure to another.
type target struct {
	ratio float64
	most  bool
}

func atLeast(ratio float64) target { return target{ratio, false} }

func atMost(ratio float64) target { return target{ratio, true} }

// judge adds a row to the targets. It gives no verdict if either side did not run.
func (b *bench) judge(work string, ours float64, against string, theirs float64, t target) {
	ratio := ours / theirs
	goal, met := fmt.Sprintf("≥ %g×", t.ratio), ratio >= t.ratio
	if t.most {
		goal, met = fmt.Sprintf("≤ %g×", t.ratio), ratio <= t.ratio
	}
	if ours == 0 || theirs == 0 {
		b.targets.Add(work, report.Number(ours), against+": "+report.Number(theirs), "–", goal, "not run")
		return
	}
	b.targets.Add(work, report.Number(ours), against+": "+report.Number(theirs), report.Number(ratio)+"×", goal, verdict(met))
}

func (b *bench) judgeMemory(work string, peakMB, limit float64) {
	b.targets.Add(work+", MB", report.Number(peakMB), "", "", fmt.Sprintf("< %g", limit), verdict(peakMB < limit))
}

func verdict(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}
