package review_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
)

// scrape returns each gauge under its short name and its labels' values.
func (s *scene) scrape() map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(s.Collector())
	values := map[string]float64{}
	for _, family := range assert.Must(registry.Gather()) {
		for _, metric := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "redrive_")
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = metric.GetGauge().GetValue()
		}
	}
	return values
}

func TestGauges(t *testing.T) {
	s := newScene(t)
	s.workerIsLive()
	s.receive("shop", "evt_1", "charge.failed", "ch_1")
	s.work("orders", refused)
	s.receive("shop", "evt_2", "charge.failed", "ch_2")
	s.sql(`update redrive.queue set since = since - interval '1 hour'`)
	s.pause("orders")

	values := s.scrape()
	for _, name := range []string{
		"inbox_readable", "events shop failed", "route_failed_events orders shop", "route_pending_events orders shop",
		"route_live_workers orders shop", "route_paused orders shop",
	} {
		assert.Equal(t, name, values[name], 1)
	}
	assert.Equal(t, "hours waited", int(values["route_oldest_wait_seconds orders shop"]/3600), 1)
	s.pool.Close()
	assert.Equal(t, "without a database", fmt.Sprint(s.scrape()), "map[inbox_readable:0]")
}

func TestOnlyReconciledSourcesHaveItsGauges(t *testing.T) {
	for setting, seconds := range map[string]float64{"": 900, `reconcile_every = "6h"`: 21600} {
		s := sceneOn(t, pgtest.New(t), strings.Replace(sceneConfig, "[sources.billing]", "[sources.billing]\n"+setting, 1))
		s.sql(`insert into redrive.reconcile_sources (source, first_ran_at) values ('shop', now()), ('removed', now())`)
		got := s.scrape()
		maps.DeleteFunc(got, func(name string, _ float64) bool { return !strings.HasPrefix(name, "reconcile_") })
		assert.Equal(t, "gauges", got, map[string]float64{"reconcile_interval_seconds billing": seconds, "reconcile_lag_seconds billing": 0})
	}
}

func TestTheReconcileLagFollowsTheSlowestAccount(t *testing.T) {
	s := newScene(t)
	hoursBehind := func() int { return int(s.scrape()["reconcile_lag_seconds billing"] / 3600) }

	s.sql(`insert into redrive.reconcile_sources (source, first_ran_at) values ('billing', now() - interval '9 hours')`)
	assert.Equal(t, "before the first check", hoursBehind(), 9)

	s.sql(`insert into redrive.reconcile_cursors (source, account, starts_at, checked_through) values
		('billing', '', now() - interval '9 hours', now() - interval '2 hours'), ('billing', 'acct_1', now() - interval '5 hours', null)`)
	assert.Equal(t, "with an account that was never checked", hoursBehind(), 5)

	s.sql(`update redrive.reconcile_cursors set checked_through = now() where account = 'acct_1'`)
	assert.Equal(t, "with one account behind", hoursBehind(), 2)

	s.sql(`update redrive.reconcile_cursors set checked_through = now()`)
	assert.Equal(t, "caught up", hoursBehind(), 0)
}
