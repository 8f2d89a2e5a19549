package review

import (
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
)

func routeGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"source", "route"}, nil)
}

// Collector reads the inbox's gauges at each scrape. Every process reports the same values,
// labelled only with names that come from the configuration.
func (s *Service) Collector() prometheus.Collector { return collector{s} }

type collector struct{ service *Service }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{readableGauge, eventsGauge, pendingGauge, failedGauge, waitGauge, workersGauge, pausedGauge} {
		out <- gauge
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	metrics, err := read(ctx, c.service, access.Scope{All: true}, gauges)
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
	return metrics, nil
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
