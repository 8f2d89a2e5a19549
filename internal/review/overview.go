package review

import (
	"cmp"
	"context"
	"slices"
	"time"

	"redrive/internal/access"
	"redrive/internal/config"
	"redrive/internal/inbox"
)

const causesOnOverview = 5

// Overview says how everything in p's scope stands, with a chart of the period.
func (s *Service) Overview(ctx context.Context, p *access.Principal, period Period) (Overview, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) (o Overview, err error) {
		period, layout, err := period.or(PeriodHour)
		if err != nil {
			return o, err
		}
		pulses := r.askPulses()
		var rejections []Rejection
		r.askRejections(layout.length(), pulses, &rejections)
		r.askWarnings(&o.Warnings)
		runs, err := r.runs(ctx)
		if err != nil {
			return o, err
		}
		sources := r.sources(runs)
		waits, err := r.waits(ctx, runs)
		if err != nil {
			return o, err
		}
		reconciliations := r.askReconciliations(sources)
		charted, recent := r.askActivity(layout), r.askActivity(trendLayout)
		causes, waiting, err := r.causes(ctx, p, causesOf(runs), runs)
		if err != nil {
			return o, err
		}
		needs := where(causes, Cause.needsPerson)
		o.At, o.States, o.Waiting = r.now, countStates(runs), waiting
		o.Needs, o.Causes = needs[:min(len(needs), causesOnOverview)], len(needs)
		o.Chart = Chart{Period: period, StepSeconds: int(layout.step.Seconds()), Points: charted.points(func(line) bool { return true })}

		o.Routes = r.routeHealth(runs, waits)
		for i := range o.Routes {
			h := &o.Routes[i]
			at := line{h.Source, h.Name}
			h.LastSuccessAt, h.LastFailureAt = pulses[at].success, pulses[at].failure
			h.Trend, h.Points = recent.trend(at), charted.points(func(other line) bool { return other == at })
			if h.Pending+h.Failed == 0 {
				h.Trend = TrendSteady
			}
			h.CanPause = h.Configured && p.Can(config.EventsTriage, h.Source)
		}
		o.Sources = make([]SourceHealth, len(sources))
		for i, source := range sources {
			o.Sources[i] = SourceHealth{
				Name: source.Name, Provider: source.Provider, Owner: r.owner(source.Name, ""), Builtin: source.Builtin,
				Events: total(where(runs, Filter{Source: source.Name}.matches)), LastReceivedAt: pulses.lastReceived(source.Name),
				Reconciliation: reconciliations[i], CanReconcile: reconciliations[i].Possible && p.Can(config.EventsRefetch, source.Name),
			}
			for _, rejection := range where(rejections, func(j Rejection) bool { return j.Source == source.Name }) {
				o.Sources[i].Rejections += rejection.Count
			}
		}
		r.askSamples(o.Needs, runs)
		r.askOnsets(causes, runs)
		err = r.send(ctx)
		o.Verdict, o.Setup = o.verdict(causes, rejections), o.setup()
		return o, err
	})
}

var onsetsSQL = `
	select cause, (select received_at from redrive.events where id = first) from (
		select r.cause, min(e.event) as first from ` + givenRuns + ` cross join lateral ` + inBothTables(`event`, oldestOfRun) + ` e
		group by r.cause) firsts`

// askOnsets moves each unrecovered cause's first sighting up to its oldest unresolved
// event, so that an error that first came months ago is not "failing since" then.
// A cause's largest runs stand for the rest.
func (r *reading) askOnsets(causes []Cause, runs []run) {
	const enoughRuns = 10
	grouped, ongoing := byCause(runs), map[int64]*Cause{}
	var chosen []run
	for i, c := range causes {
		if own := grouped[c.ID]; c.SucceedingSince == nil {
			slices.SortFunc(own, stoppedThenLargest)
			chosen, ongoing[c.ID] = append(chosen, own[:min(len(own), enoughRuns)]...), &causes[i]
		}
	}
	var id int64
	var received time.Time
	r.ask(onsetsSQL, runArgs(chosen), []any{&id, &received}, func() {
		if c := ongoing[id]; received.After(c.FirstAt) {
			c.FirstAt = received
		}
	})
}

// Routes lists the configured routes in p's scope, each with its pause.
func (s *Service) Routes(ctx context.Context, p *access.Principal) ([]RouteInfo, error) {
	return s.view(ctx, p, func(ctx context.Context, r *reading) ([]RouteInfo, error) {
		err := r.send(ctx)
		routes := []RouteInfo{}
		for _, route := range r.cfg.Routes {
			if r.scope.Has(route.Source.Name) {
				routes = append(routes, *r.routeInfo(route.Source.Name, route.Name))
			}
		}
		return routes, err
	})
}

// routeHealth covers the configured routes in their order, then any other that still has unresolved events.
func (r *reading) routeHealth(runs []run, waits []wait) []RouteHealth {
	var lines, former []line
	for _, route := range r.cfg.Routes {
		if r.scope.Has(route.Source.Name) {
			lines = append(lines, line{route.Source.Name, route.Name})
		}
	}
	runsOf := map[line][]run{}
	for _, n := range runs {
		runsOf[n.line] = append(runsOf[n.line], n)
		if n.route != "" && unresolved(n.status.State()) && r.route(n.source, n.route) == nil {
			former = append(former, n.line)
		}
	}
	slices.SortFunc(former, func(a, b line) int { return cmp.Compare(a.String(), b.String()) })

	health := []RouteHealth{}
	for _, at := range append(lines, slices.Compact(former)...) {
		states := countStates(runsOf[at])
		h := RouteHealth{
			Name: at.route, Source: at.source, Owner: r.owner(at.source, at.route), Pause: r.pauses[at.route],
			Workers: r.workers[at.String()], Pending: states[inbox.Pending], Failed: states[inbox.Failed], Done: states[inbox.Done],
		}
		if info := r.routeInfo(at.source, at.route); info != nil {
			h.RouteInfo, h.Configured = *info, true
		}
		for _, w := range waits {
			if w.line == at && (h.WaitingSince == nil || w.since.Before(*h.WaitingSince)) {
				h.WaitingSince, h.Late = new(w.since), r.late(at, w.since)
			}
		}
		health = append(health, h)
	}
	return health
}

func (o Overview) events() (events int64) {
	for _, count := range o.States {
		events += count
	}
	return events
}

// setup is the checklist for a new installation. It gives way to any real backlog.
func (o Overview) setup() []SetupStep {
	const trialEvents = 10
	if o.States[inbox.Done] > 0 || o.events() > trialEvents {
		return []SetupStep{}
	}
	source := "SOURCE"
	first := slices.IndexFunc(o.Sources, func(s SourceHealth) bool { return !s.Builtin })
	if first >= 0 {
		source = o.Sources[first].Name
	}
	return []SetupStep{
		{"A source is configured", len(o.Sources) > 0, "Add a [sources.NAME] table to the configuration, or run redrive init."},
		{"A route names a handler", len(o.Routes) > 0, "Add a [[routes]] table with the URL or SQL function that takes the events."},
		{
			"A worker is running", slices.ContainsFunc(o.Routes, func(h RouteHealth) bool { return h.Workers > 0 }),
			"Run redrive serve without --only, or with worker among its parts.",
		},
		{"The first event has arrived", o.events() > 0, "Point the provider's webhook at /hooks/" + source + " on the hooks listener, or run redrive send."},
		{"The handler has accepted an event", false, "If an event fails or no route takes it, Review says why."},
	}
}
