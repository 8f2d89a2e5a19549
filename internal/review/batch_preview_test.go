package review_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"redrive/internal/audit"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/review"
	"redrive/internal/testkit/assert"
)

func TestPreviewSplitsByRisk(t *testing.T) {
	d := newDesk(t)
	const plan, order = "customer.subscription.updated", "order.paid"
	d.answerBy(func(id string) int {
		if id == "evt_unknown" {
			return http.StatusInternalServerError
		}
		return http.StatusServiceUnavailable
	})
	ids := d.process(
		delivery{id: "evt_gone"}, delivery{id: "evt_unknown"}, delivery{id: "evt_ship_1"}, delivery{id: "evt_ship_2"},
		delivery{id: "evt_order", eventType: order}, delivery{id: "evt_twin", eventType: order, object: "or_1"},
		delivery{id: "evt_old", eventType: plan, object: "sub_1"}, delivery{id: "evt_mail", source: "shop"})
	d.answerWith(http.StatusOK)
	d.process(delivery{id: "evt_applied", eventType: order, object: "or_1"}, delivery{id: "evt_new", eventType: plan, object: "sub_1", second: 60})
	d.exec(`DELETE FROM redrive.payloads WHERE event = $1`, ids[0])

	b := d.preview(replayFailed)
	var shares []string
	for _, s := range b.Risks {
		shares = append(shares, fmt.Sprintf("%s/%s/%s/%d/%t", s.Risk, s.Route, s.Effect, s.Count, s.LeftOut))
	}
	d.same("shares", shares, []string{
		"unknown/ship/Ships goods/1/true", "external/ship/Ships goods/2/false", "idempotent/orders//1/false", "local/mail//1/false",
		"stale/plans//1/false", "already_applied/orders//1/false", "payload_gone/ship/Ships goods/1/true",
	})
	d.same("preview", []any{b.State, b.Total, b.LeftOut, b.Sources, b.Description}, []any{"preview", 6, 2, []string{"billing", "shop"}, "Failed events"})

	d.refused(errorOf(d.IncludeUnknown(d.ctx, d.as("lead"), b.ID)), fault.Conflict)
	b, err := d.IncludeUnknown(d.ctx, d.operator, b.ID)
	d.ok(err)
	d.same("with unknown outcomes", []any{b.Total, len(d.items(b, review.ItemWaiting)), eventIDsOf(d.items(b, review.ItemLeftOut))}, []any{7, 7, "[evt_gone]"})
	d.same("asked for at once", d.preview(review.BatchRequest{Action: audit.Replay, Filter: replayFailed.Filter, IncludeUnknown: true}).Total, 7)
	d.same("a dismissal needs no payload", d.preview(review.BatchRequest{Action: audit.Dismiss, Filter: replayFailed.Filter}).Total, 7)
	d.same("by cause", d.preview(review.BatchRequest{Action: audit.MarkDone, Filter: review.Filter{Cause: d.event(ids[1]).Cause}, IncludeUnknown: true}).Total, 1)
}

func TestBatchFromTickedRowsOrAPastedList(t *testing.T) {
	d := newDesk(t)
	ids := d.process(append(numbered(8, delivery{id: "evt"}), delivery{id: "evt_order", eventType: "order.paid", object: "or_1", second: 99})...)
	d.act(ids[7], audit.Dismiss)

	req := replayFailed
	req.List = "\uFEFFevt_3\r\n\"evt_1\", 'evt_2';\tevt_1\r\n\r\n- `evt_0`\n[“in_evt_4”]\n fulfil order:or_1 \nevt_7,evt_nope\nbuyer@example.com\nnul\x00\xff"
	b := d.preview(req)
	d.same("oldest first", eventIDsOf(d.items(b, "")), "[evt_0 evt_1 evt_2 evt_3 evt_4 evt_order]")
	d.same("not found", []any{b.NotFound.Count, b.NotFound.Terms[:2]}, []any{4, "[evt_7 evt_nope]"})
	d.same("stored terms", d.count(`redrive.batches b WHERE b::text LIKE '%buyer@%' OR b::text LIKE '%or\_1%'`), 0)
	other, err := d.Batch(d.ctx, d.as("support"), b.ID)
	d.ok(err)
	d.same("what others see", []any{other.NotFound, other.MissingPermission, other.CanStop}, []any{"{4 []}", "events.replay", false})

	ticked := d.preview(review.BatchRequest{Action: audit.Dismiss, Events: []string{strconv.FormatInt(ids[5], 10), strconv.FormatInt(ids[6], 10)}})
	d.same("ticked", eventIDsOf(d.items(ticked, "")), "[evt_5 evt_6]")
	d.same("a search", d.preview(review.BatchRequest{Action: audit.Replay, Filter: review.Filter{Query: "fulfil order:or_1"}}).Total, 1)

	row := d.preview(review.BatchRequest{Action: audit.Replay, List: "evt_order\t\tfulfil order:or_1"})
	d.same("a spreadsheet's row", []int{row.Total, row.NotFound.Count}, []int{1, 0})

	var tooMany strings.Builder
	for n := range review.MaxBatchTerms + 1 {
		fmt.Fprintf(&tooMany, "evt_%d\n", n)
	}
	for _, bad := range []review.BatchRequest{
		{Action: audit.Replay, Events: []string{}}, {Action: audit.Replay, List: " \r\n"}, {Action: audit.Replay, List: tooMany.String()},
		{Action: audit.Restore}, {}, {Action: audit.Replay, Filter: review.Filter{State: "broken"}},
	} {
		d.refused(errorOf(d.PreviewBatch(d.ctx, d.operator, bad)), fault.Invalid)
	}
}

func TestBatchesKeepToTheirScope(t *testing.T) {
	d := newDesk(t)
	ids := d.process(delivery{id: "evt_billing"}, delivery{id: "evt_shop", source: "shop"})
	shop, how := d.as("operator", "shop"), review.BatchStart{Reason: "fixed"}
	d.refused(errorOf(d.PreviewBatch(d.ctx, d.as("support"), replayFailed)), fault.Forbidden)
	d.refused(errorOf(d.PreviewBatch(d.ctx, shop, review.BatchRequest{Action: audit.Replay, Filter: review.Filter{Cause: d.event(ids[0]).Cause}})), fault.NotFound)
	listed, err := d.PreviewBatch(d.ctx, shop, review.BatchRequest{Action: audit.Replay, List: "evt_billing evt_shop"})
	d.ok(err)
	d.same("a list", []any{listed.Total, listed.NotFound.Terms}, []any{1, "[evt_billing]"})
	own, err := d.PreviewBatch(d.ctx, shop, replayFailed)
	d.ok(err)
	d.same("a filter", []any{own.Total, own.Sources}, []any{1, "[shop]"})

	both := d.preview(replayFailed)
	d.refused(errorOf(d.Batch(d.ctx, shop, both.ID)), fault.NotFound)
	d.refused(errorOf(d.BatchItems(d.ctx, shop, both.ID, review.ItemQuery{})), fault.NotFound)
	d.refused(errorOf(d.StartBatch(d.ctx, shop, both.ID, how)), fault.NotFound)
	d.refused(errorOf(d.StartBatch(d.ctx, d.as("support"), both.ID, how)), fault.Forbidden)
	d.refused(errorOf(d.CancelBatch(d.ctx, d.auditor, both.ID, "")), fault.Forbidden)
	d.same("denials", len(d.trail(review.AuditQuery{Batch: both.ID, Denied: true})), 3)

	d.start(own, how)
	d.start(both, how)
	page, err := d.Batches(d.ctx, shop, review.BatchQuery{})
	d.ok(err)
	d.same("a scoped list", []any{len(page.Batches), page.Batches[0].ID}, []any{1, own.ID})
	page, err = d.Batches(d.ctx, d.operator, review.BatchQuery{Limit: 1})
	d.ok(err)
	next, err := d.Batches(d.ctx, d.operator, review.BatchQuery{Cursor: *page.NextCursor})
	d.ok(err)
	d.same("pages", []any{page.Batches[0].ID, next.Batches[0].ID, next.NextCursor == nil}, []any{both.ID, own.ID, true})
}

func TestStartIsRefused(t *testing.T) {
	d := newDesk(t)
	d.process(delivery{id: "evt_1"})
	start := func(b review.Batch, how review.BatchStart) error {
		return errorOf(d.StartBatch(d.ctx, d.operator, b.ID, how))
	}
	fine, b := review.BatchStart{Reason: "fixed"}, d.preview(replayFailed)
	d.refused(start(b, review.BatchStart{}), fault.Invalid)
	d.refused(start(b, review.BatchStart{Reason: "fixed", Rate: -1}), fault.Invalid)
	d.refused(errorOf(d.HaltBatch(d.ctx, d.operator, b.ID, "")), fault.Conflict)
	d.refused(start(d.preview(review.BatchRequest{Action: audit.Replay, Filter: review.Filter{State: inbox.Done}}), fine), fault.Conflict)
	d.ok(start(b, fine))
	d.refused(start(b, fine), fault.Conflict)
	d.ok(errorOf(d.CancelBatch(d.ctx, d.operator, b.ID, "")))
	d.refused(start(b, fine), fault.Conflict)

	stale := d.preview(replayFailed)
	d.exec(`UPDATE redrive.batches SET created_at = now() - interval '3 hours'`)
	d.refused(start(stale, fine), fault.Conflict)
	d.feed()
	d.until("stale previews are removed", func() bool { return d.count(`redrive.batches`) == 1 })
	d.same("items left", []int{d.count(`redrive.batch_items`), d.count(`redrive.batch_items WHERE batch = $1`, b.ID)}, []int{1, 1})
}

func TestPreviewFindsStaleEventsOnIndependentRoutes(t *testing.T) {
	d, _ := failedDesk(t, []delivery{
		{id: "evt_old", object: "in_1"}, {id: "evt_newest", object: "in_1", second: 120},
		{id: "evt_both_failed", object: "in_2"}, {id: "evt_both_failed_too", object: "in_2", second: 60}, {id: "evt_shop", source: "shop", object: "in_1"},
	})
	d.process(delivery{id: "evt_applied", object: "in_1", second: 60})
	var shares []string
	for _, s := range d.preview(replayFailed).Risks {
		shares = append(shares, fmt.Sprintf("%s/%s/%d", s.Risk, s.Effect, s.Count))
	}
	d.same("shares", shares, []string{"external/Ships goods/3", "local//1", "stale/Ships goods/1"})
}

func TestPreviewLeavesOutAnUnknownOutcomeThatACausesSamplesMiss(t *testing.T) {
	s := newScene(t)
	for i := range 5 {
		s.receive("billing", fmt.Sprint("evt_", i), "checkout.session.completed", fmt.Sprint("cs_", i))
		result := refused
		if i == 0 {
			result.Outcome = inbox.OutcomeUnknown
		}
		s.work("fulfilment", result)
	}
	cause := s.causes(s.operator, review.CauseFilter{})[0]
	b := assert.Must(s.PreviewBatch(t.Context(), s.operator, review.BatchRequest{Action: audit.Replay, Filter: review.Filter{Cause: cause.ID}}))
	assert.Equal(t, "events to run", b.Total, 4)
	assert.Equal(t, "the gravest risk", fmt.Sprint(b.Risks[0].Risk, " ", b.Risks[0].Count, b.Risks[0].LeftOut), "unknown 1 true")
}

func TestARefetchLeavesOutRoutesThatCannotBeRefetched(t *testing.T) {
	d, _ := failedDesk(t, []delivery{{id: "evt_ship"}, {id: "evt_history", eventType: "charge.succeeded"}, {id: "evt_no_api", source: "shop"}})
	b := d.preview(review.BatchRequest{Action: audit.Refetch, Filter: replayFailed.Filter, IncludeUnknown: true})
	var shares []string
	for _, s := range b.Risks {
		shares = append(shares, fmt.Sprintf("%s/%s/%.15s", s.Risk, s.Route, s.Why))
	}
	d.same("shares", shares, []string{"external/ship/", "no_refetch/ledger/Every transitio", "no_refetch/mail/This source has"})
	d.same("to run", []any{b.Total, b.LeftOut, eventIDsOf(d.items(b, review.ItemWaiting))}, []any{1, 2, "[evt_ship]"})
	d.same("a replay", d.preview(replayFailed).Total, 3)
}

func TestSettlingByObjectSparesTheObjectsOtherEvents(t *testing.T) {
	d := newDesk(t)
	d.process(delivery{id: "evt_refused", object: "in_1"})
	d.answerWith(http.StatusInternalServerError)
	d.process(delivery{id: "evt_unknown", object: "in_1", second: 60})

	settle := review.BatchRequest{Action: audit.MarkDone, List: "in_1\nevt_refused", UnknownOf: d.preview(replayFailed).ID, IncludeUnknown: true}
	b := d.preview(settle)
	d.same("chosen, and not found", []any{eventIDsOf(d.items(b, "")), b.NotFound.Terms}, []any{"[evt_unknown]", "[evt_refused]"})
	d.refused(errorOf(d.PreviewBatch(d.ctx, d.as("operator", "shop"), settle)), fault.NotFound)
	settle.List = ""
	d.refused(errorOf(d.PreviewBatch(d.ctx, d.operator, settle)), fault.Invalid)
}
