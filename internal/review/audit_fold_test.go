package review_test

import (
	"slices"
	"testing"

	"redrive/internal/review"
)

func TestABatchIsOneLineOfTheTrail(t *testing.T) {
	d, _ := failedDesk(t, numbered(8, delivery{id: "evt"}), numbered(7, delivery{id: "evt_shop", source: "shop"}))
	d.work()
	d.feed()
	b := d.rests(d.start(d.preview(replayFailed), review.BatchStart{TryFirst: true}), review.BatchHalted)
	d.ok(errorOf(d.StartBatch(d.ctx, d.as("lead"), b.ID, review.BatchStart{Reason: "release"})))
	d.rests(b, review.BatchFinished)
	lines := func(q review.AuditQuery) []review.AuditRecord {
		q.Fold = true
		return slices.DeleteFunc(d.trail(q), func(r review.AuditRecord) bool { return r.Batch == 0 })
	}

	all := lines(review.AuditQuery{})
	d.same("lines", len(all), 1)
	d.same("the line", []any{all[0].Action, all[0].Source, all[0].Detail["events"], all[0].SideEffects, all[0].ExternalSideEffects, all[0].Outcome},
		[]any{"batch_start", "billing, shop", 15, "external", true, "finished"})
	d.same("whoever only resumed it is still found", lines(review.AuditQuery{Actor: "the-lead"})[0].Action, review.AuditBatchResume)
	d.same("opened: the events, and a start, halt and resumption for each source", len(lines(review.AuditQuery{Batch: b.ID})), 15+6)
}
