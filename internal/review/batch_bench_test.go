package review_test

import (
	"testing"

	"redrive/internal/review"
)

func BenchmarkPreviewBatchOf40000(b *testing.B) {
	d, _ := failedDesk(b, numbered(40_000, delivery{id: "evt"}))
	for b.Loop() {
		d.same("total", d.preview(replayFailed).Total, 40_000)
	}
}

// From the start of the batch until every replay is queued with its audit record. No worker runs.
func BenchmarkQueueBatchOf10000(b *testing.B) {
	const n = 10_000
	d, _ := failedDesk(b, numbered(n, delivery{id: "evt"}))
	d.feed()
	for b.Loop() {
		b.StopTimer()
		batch := d.preview(replayFailed)
		b.StartTimer()
		d.await(d.start(batch, review.BatchStart{Rate: review.MaxBatchRate}), func(batch review.Batch) bool { return batch.Outstanding == n })
		b.StopTimer()
		d.same("records", d.count(`redrive.audit WHERE batch = $1 AND action = 'replay'`, batch.ID), n)
		d.ok(errorOf(d.CancelBatch(d.ctx, d.operator, batch.ID, "")))
		d.rests(batch, review.BatchCancelled)
		b.StartTimer()
	}
}

// From the start of a batch without a rate until a worker has replayed it all to a handler that answers at once.
func BenchmarkRunBatchOf10000(b *testing.B) {
	const n = 10_000
	for b.Loop() {
		b.StopTimer()
		d, _ := failedDesk(b, numbered(n, delivery{id: "evt"}))
		batch, stopWorking, stopFeeding := d.preview(replayFailed), d.work(), d.feed()
		b.StartTimer()
		d.same("succeeded", d.rests(d.start(batch, review.BatchStart{}), review.BatchFinished).Succeeded, n)
		stopFeeding()
		stopWorking()
	}
}
