package worker

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"redrive/internal/config"
	"redrive/internal/inbox"
)

var (
	attemptsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "redrive_attempts_total", Help: "Attempts that this process made, by outcome: applied, failed or unknown.",
	}, []string{"source", "route", "outcome"})
	attemptSeconds = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "redrive_attempt_duration_seconds", Help: "How long handlers took.",
		Buckets: []float64{.005, .025, .1, .5, 2, 10, 30},
	}, []string{"source", "route"})
)

type attemptCounters struct {
	byOutcome map[inbox.Outcome]prometheus.Counter
	seconds   prometheus.Observer
}

func countersFor(route *config.Route) attemptCounters {
	c := attemptCounters{byOutcome: map[inbox.Outcome]prometheus.Counter{}, seconds: attemptSeconds.WithLabelValues(route.Source.Name, route.Name)}
	for _, outcome := range []inbox.Outcome{inbox.OutcomeApplied, inbox.OutcomeFailed, inbox.OutcomeUnknown} {
		c.byOutcome[outcome] = attemptsTotal.WithLabelValues(route.Source.Name, route.Name, string(outcome))
	}
	return c
}

func (c attemptCounters) count(r inbox.Result) {
	if r.Outcome == "" {
		return
	}
	c.byOutcome[r.Outcome].Inc()
	c.seconds.Observe(r.Duration.Seconds())
	if r.Outcome != inbox.OutcomeApplied {
		slog.Info("attempt did not succeed",
			"route", r.Claim.Route.Name, "event", r.Claim.Event, "attempt", r.Claim.Attempt, "outcome", r.Outcome, "cause", r.Cause)
	}
}
