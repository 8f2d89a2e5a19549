package review_test

import (
	"testing"

	"redrive/internal/audit"
	"redrive/internal/review"
)

func TestOldBatchesAreRemovedAndTheirRecordsStay(t *testing.T) {
	d, _ := failedDesk(t, numbered(3, delivery{id: "evt"}))
	halted := d.start(d.preview(replayFailed), review.BatchStart{})
	d.ok(errorOf(d.HaltBatch(d.ctx, d.operator, halted.ID, "")))
	stop := d.feed()
	dismiss := func() review.Batch {
		return d.rests(d.start(d.preview(review.BatchRequest{Action: audit.Dismiss}), review.BatchStart{}), review.BatchFinished)
	}
	old, recent := dismiss(), dismiss()
	stop()
	d.exec(`UPDATE redrive.batches SET created_at = now() - interval '200 days', started_at = now() - interval '200 days',
		ended_at = ended_at - CASE id WHEN $1 THEN interval '101 days' ELSE interval '99 days' END`, old.ID)

	d.feed()
	d.until("the old batch is removed", func() bool { return d.count(`redrive.batches WHERE id = $1`, old.ID) == 0 })
	d.same("batches and items left", []int{d.count(`redrive.batches WHERE id IN ($1, $2)`, halted.ID, recent.ID), d.count(`redrive.batch_items`)}, []int{2, 6})
	d.same("its records", len(d.trail(review.AuditQuery{Batch: old.ID})), 4)
}
