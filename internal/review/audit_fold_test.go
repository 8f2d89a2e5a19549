package review_test

import (
	"slices"
	"strings"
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

func TestAHaltTellsNoAuditorOfAnotherSourcesFailure(t *testing.T) {
	d := newDesk(t)
	d.process(append(numbered(30, delivery{id: "evt"}), delivery{id: "evt_shop", source: "shop", second: 99})...)
	d.work()
	d.feed()
	b := d.rests(d.start(d.preview(replayFailed), review.BatchStart{}), review.BatchHalted)
	page, err := d.Audit(d.ctx, d.as("auditor", "shop"), review.AuditQuery{Action: review.AuditBatchHalt})
	d.ok(err)
	d.same("the record", page.Records[0].Reason, "10 events in a row failed.")
	d.same("the batch names the cause", strings.Contains(b.HaltReason, "503"), true)
}
