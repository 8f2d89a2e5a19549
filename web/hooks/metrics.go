package hooks

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"redrive/internal/inbox"
	"redrive/internal/provider"
)

var (
	receiptsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "redrive_receipts_total", Help: "Webhooks received, by result: stored, duplicate, conflict, or unavailable (answered 503).",
	}, []string{"source", "result"})
	rejectionsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "redrive_rejections_total", Help: "Requests refused for their signature, size or encoding.",
	}, []string{"source", "reason"})
)

type counters struct {
	receipts    map[inbox.Disposition]prometheus.Counter
	unavailable prometheus.Counter
}

func countersFor(source string) counters {
	c := counters{receipts: map[inbox.Disposition]prometheus.Counter{}, unavailable: receiptsTotal.WithLabelValues(source, "unavailable")}
	for _, disposition := range []inbox.Disposition{inbox.Stored, inbox.Duplicate, inbox.Conflicting} {
		c.receipts[disposition] = receiptsTotal.WithLabelValues(source, string(disposition))
	}
	// increase() overlooks whatever a series counts before its first scrape.
	for _, reason := range []string{
		provider.ReasonMissingSignature, provider.ReasonMalformedSignature, provider.ReasonWrongSignature,
		provider.ReasonStaleTimestamp, provider.ReasonFutureTimestamp, inbox.RejectedTooLarge, inbox.RejectedEncoding,
	} {
		rejectionsTotal.WithLabelValues(source, reason)
	}
	return c
}
