package review

import (
	"cmp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/fault"
)

// chartLayout is how a period is cut into steps, and which rollup feeds them.
type chartLayout struct {
	span  string
	step  time.Duration
	steps int
}

var chartLayouts = map[Period]chartLayout{
	PeriodHour: {"minute", time.Minute, 60},
	PeriodDay:  {"hour", time.Hour, 24},
	PeriodWeek: {"hour", 3 * time.Hour, 56},
}

var trendLayout = chartLayout{"minute", time.Minute, 5}

func (l chartLayout) length() time.Duration { return l.step * time.Duration(l.steps) }

func (p Period) or(usual Period) (Period, chartLayout, error) {
	p = cmp.Or(Period(strings.ToLower(strings.TrimSpace(string(p)))), usual)
	layout, known := chartLayouts[p]
	if !known {
		return p, layout, fault.New(fault.Invalid, "The period must be hour, day or week.")
	}
	return p, layout, nil
}

// activity holds each line's steps. Until points is called, DelayMS is a sum.
type activity struct {
	chartLayout
	start time.Time
	lines map[line][]Point
}

// askActivity needs the time, so it must follow a send.
func (r *reading) askActivity(layout chartLayout) activity {
	a := activity{layout, r.now.Truncate(layout.step).Add(layout.step - layout.length()), map[line][]Point{}}
	var at line
	var p Point
	r.ask(`select source, route, at, received, succeeded, failures, delay_ms from redrive.activity
		where span = @span::text and at >= @start::timestamptz and at <= now() and `+inScope,
		merged(r.scopeArgs(), pgx.NamedArgs{"span": layout.span, "start": a.start}),
		[]any{&at.source, &at.route, &p.At, &p.Received, &p.Succeeded, &p.Failures, &p.DelayMS}, func() {
			if a.lines[at] == nil {
				a.lines[at] = make([]Point, a.steps)
			}
			a.lines[at][p.At.Sub(a.start)/a.step].add(p)
		})
	return a
}

func (p *Point) add(other Point) {
	p.Received += other.Received
	p.Succeeded += other.Succeeded
	p.Failures += other.Failures
	p.DelayMS += other.DelayMS
}

// points sums the lines that include accepts.
func (a activity) points(include func(line) bool) []Point {
	points := make([]Point, a.steps)
	for at, steps := range a.lines {
		if include(at) {
			for i, p := range steps {
				points[i].add(p)
			}
		}
	}
	for i := range points {
		points[i].At = a.start.Add(a.step * time.Duration(i))
		points[i].DelayMS /= max(points[i].Succeeded, 1)
	}
	return points
}

// trend compares what came in with what was finished, ignoring the few events always in flight.
func (a activity) trend(at line) Trend {
	var sum Point
	for _, p := range a.lines[at] {
		sum.add(p)
	}
	noise := max(2, max(sum.Received, sum.Succeeded)/20)
	switch {
	case sum.Received-sum.Succeeded > noise:
		return TrendGrowing
	case sum.Succeeded-sum.Received > noise:
		return TrendShrinking
	}
	return TrendSteady
}
