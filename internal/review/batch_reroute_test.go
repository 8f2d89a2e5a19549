package review_test

import (
	"net/http"
	"testing"

	"redrive/internal/audit"
	"redrive/internal/inbox"
	"redrive/internal/review"
)

func TestBatchRunsNothingGraverThanItsPreview(t *testing.T) {
	d := newDesk(t)
	d.answerWith(http.StatusOK)
	d.receive(delivery{id: "evt_refund", eventType: "refund.created"})
	unsupported := review.BatchRequest{Action: audit.Replay, Filter: review.Filter{State: inbox.Unsupported}}
	b := d.preview(unsupported)
	d.same("previewed as", b.Risks[0].Risk, review.RiskNoRoute)

	d.restart(`["invoice.paid"]`, `["invoice.paid", "refund.created"]`)
	d.work()
	d.feed()
	b = d.rests(d.start(b, review.BatchStart{}), review.BatchFinished)
	d.same("skipped, and calls", []int{b.Skipped, len(d.called())}, []int{1, 0})

	b = d.rests(d.start(d.preview(unsupported), review.BatchStart{}), review.BatchFinished)
	d.same("previewed afresh", []any{b.Risks[0].Risk, b.Succeeded}, []any{review.RiskExternal, 1})
}
