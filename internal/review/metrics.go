package review

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"redrive/internal/access"
)

const scrapeTimeout = 3 * time.Second

var (
	readableGauge = prometheus.NewDesc("redrive_inbox_readable", "1 if the database answered this scrape. The other gauges of the inbox are absent when it is 0.", nil, nil)
	eventsGauge   = prometheus.NewDesc("redrive_events", "Stored events, by state.", []string{"source", "state"}, nil)
	pendingGauge  = routeGauge("redrive_route_pending_events", "Events that are waiting or running.")
	failedGauge   = routeGauge("redrive_route_failed_events", "Failed events in the review queue.")
	waitGauge     = routeGauge("redrive_route_oldest_wait_seconds", "How long the oldest pending event has waited; 0 if there is none.")
	workersGauge  = routeGauge("redrive_route_live_workers", "Live workers that know the route.")
	pausedGauge   = routeGauge("redrive_route_paused", "1 if the route is paused.")

	lagGauge      = prometheus.NewDesc("redrive_reconcile_lag_seconds", "The time since the moment through which the source has been checked against the provider.", []string{"source"}, nil)
	intervalGauge = prometheus.NewDesc("redrive_reconcile_interval_seconds", "How often the source is due to be checked against the provider.", []string{"source"}, nil)
)

func routeGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"source", "route"}, nil)
}

// Collector reads the inbox's gauges at each scrape. Every process reports the same values,
// labelled only with names that come from the configuration.
func (s *Service) Collector() prometheus.Collector { return collector{s} }

type collector struct{ service *Service }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{readableGauge, eventsGauge, pendingGauge, failedGauge, waitGauge, workersGauge, pausedGauge, lagGauge, intervalGauge} {
		out <- gauge
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	metrics, err := c.service.read(ctx, access.Scope{All: true}, gauges)
	if err != nil {
		slog.Warn("could not read the inbox's gauges", "error", err)
	}
	out <- prometheus.MustNewConstMetric(readableGauge, prometheus.GaugeValue, oneIf(err == nil))
	for _, metric := range metrics {
		out <- metric
	}
}

func gauges(ctx context.Context, r *reading) (metrics []prometheus.Metric, err error) {
	runs, err := r.runs(ctx)
	if err != nil {
		return nil, err
	}
	waits, err := r.waits(ctx, runs)
	if err != nil {
		return nil, err
	}
	checked, err := r.checkedThrough(ctx)
	if err != nil {
		return nil, err
	}
	set := func(gauge *prometheus.Desc, value float64, labels ...string) {
		metrics = append(metrics, prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, value, labels...))
	}
	for _, source := range r.filterOptions(runs).Sources {
		for state, count := range countStates(where(runs, Filter{Source: source}.matches)) {
			set(eventsGauge, float64(count), source, string(state))
		}
	}
	for _, h := range r.routeHealth(runs, waits) {
		var waited time.Duration
		if h.WaitingSince != nil {
			waited = max(0, r.now.Sub(*h.WaitingSince))
		}
		set(pendingGauge, float64(h.Pending), h.Source, h.Name)
		set(failedGauge, float64(h.Failed), h.Source, h.Name)
		set(waitGauge, waited.Seconds(), h.Source, h.Name)
		set(workersGauge, float64(h.Workers), h.Source, h.Name)
		set(pausedGauge, oneIf(h.Pause != nil), h.Source, h.Name)
	}
	for name, source := range r.cfg.Sources {
		if source.ReconcileEvery > 0 {
			set(intervalGauge, source.ReconcileEvery.Seconds(), name)
			set(lagGauge, max(0, r.now.Sub(cmp.Or(checked[name], r.now))).Seconds(), name)
		}
	}
	return metrics, nil
}

// checkedThrough follows each source's slowest account. One that was never checked counts from its
// start, so that a key that never worked shows too. A source that no worker has met has no entry.
func (r *reading) checkedThrough(ctx context.Context) (map[string]time.Time, error) {
	checked := map[string]time.Time{}
	var source string
	var through time.Time
	r.ask(`select source, coalesce(
			(select min(coalesce(checked_through, starts_at)) from redrive.reconcile_cursors c where c.source = s.source), first_ran_at)
		from redrive.reconcile_sources s`, nil, []any{&source, &through}, func() { checked[source] = through })
	return checked, r.send(ctx)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
