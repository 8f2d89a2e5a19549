package review_test

import (
	"net/http"
	"slices"
	"testing"

	"redrive/internal/audit"
	"redrive/internal/inbox"
	"redrive/internal/review"
)

// failedDesk has events that failed, an application that works again, and nothing running.
func failedDesk(t testing.TB, events ...[]delivery) (*desk, []int64) {
	d := newDesk(t)
	ids := d.process(slices.Concat(events...)...)
	d.answerWith(http.StatusOK)
	return d, ids
}

func (d *desk) calledOnceEach(n int) {
	d.t.Helper()
	calls := d.called()
	d.same("calls, and events called", []int{len(calls), len(slices.Compact(slices.Sorted(slices.Values(calls))))}, []int{n, n})
}

var replayFailed = review.BatchRequest{Action: audit.Replay, Filter: review.Filter{State: inbox.Failed}}

func (d *desk) preview(req review.BatchRequest) review.Batch {
	d.t.Helper()
	b, err := d.PreviewBatch(d.ctx, d.operator, req)
	d.ok(err)
	return b
}

func (d *desk) start(b review.Batch, how review.BatchStart) review.Batch {
	d.t.Helper()
	how.Reason = "handler fixed"
	b, err := d.StartBatch(d.ctx, d.operator, b.ID, how)
	d.ok(err)
	return b
}

// await waits for a batch to meet a condition.
func (d *desk) await(b review.Batch, reached func(review.Batch) bool) review.Batch {
	d.t.Helper()
	defer func() {
		if d.t.Failed() {
			d.t.Logf("the batch was %s: %+v %q %q", b.State, b.BatchCounts, b.WaitingFor, b.HaltReason)
		}
	}()
	d.until("the batch gets there", func() bool {
		var err error
		b, err = d.Batch(d.ctx, d.operator, b.ID)
		d.ok(err)
		return reached(b)
	})
	return b
}

// rests waits for a batch to be in a state with nothing outstanding.
func (d *desk) rests(b review.Batch, state review.BatchState) review.Batch {
	d.t.Helper()
	return d.await(b, func(b review.Batch) bool { return b.State == state && b.Outstanding == 0 })
}

func (d *desk) items(b review.Batch, state review.ItemState) (items []review.Item) {
	d.t.Helper()
	for q := (review.ItemQuery{State: state, Limit: 3}); ; {
		page, err := d.BatchItems(d.ctx, d.operator, b.ID, q)
		d.ok(err)
		if items = append(items, page.Items...); page.NextCursor == nil {
			return items
		}
		q.Cursor = *page.NextCursor
	}
}

func eventIDsOf(items []review.Item) (ids []string) {
	for _, item := range items {
		ids = append(ids, item.EventID)
	}
	return ids
}
