package review_test

import (
	"testing"

	"redrive/internal/audit"
	"redrive/internal/fault"
	"redrive/internal/review"
)

func (d *desk) lastMoment(id int64) review.Moment {
	timeline := d.event(id).Timeline
	return timeline[len(timeline)-1]
}

func TestARefusedRequestStaysOnTheTimeline(t *testing.T) {
	d := newDesk(t)
	id := d.process(delivery{id: "evt_1"})[0]
	d.act(id, audit.Replay)
	d.refused(errorOf(d.Act(d.ctx, d.operator, id, audit.Replay, review.ActionRequest{Reason: "again"})), fault.Conflict)
	last := d.lastMoment(id)
	d.same("moment", []string{last.Title, last.Text},
		[]string{"the-operator tried to replay it, and nothing was done", "A replay of this event has been requested already."})
	r := d.trail(review.AuditQuery{Event: id})[0]
	d.same("record", []any{r.Allowed, r.Outcome, r.Reason}, []any{false, "refused", "again"})
}

func TestABatchSkipStaysOnTheTimeline(t *testing.T) {
	d, ids := failedDesk(t, []delivery{{id: "evt_1"}})
	b := d.preview(replayFailed)
	d.act(ids[0], audit.Dismiss)
	d.feed()
	d.rests(d.start(b, review.BatchStart{}), review.BatchFinished)
	last := d.lastMoment(ids[0])
	d.same("moment", []any{last.Title, last.Text, last.Batch}, []any{"A batch was to replay it, and skipped it", "The event has changed since it was chosen.", b.ID})
}
