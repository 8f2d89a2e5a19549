package review_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"redrive/internal/audit"
	"redrive/internal/inbox"
	"redrive/internal/review"
)

func TestBatchRunsOnlyWhatWasPreviewedAndUnchanged(t *testing.T) {
	d := newDesk(t)
	ids := d.process(numbered(30, delivery{id: "evt"})...)
	b := d.preview(replayFailed)
	d.process(delivery{id: "evt_later"})
	d.act(ids[3], audit.Dismiss)
	d.act(ids[4], audit.Dismiss)
	d.act(ids[4], audit.Restore)
	d.answerWith(http.StatusOK)
	d.work()
	d.feed()

	b = d.rests(d.start(b, review.BatchStart{}), review.BatchFinished)
	d.same("counts", b.BatchCounts, review.BatchCounts{Total: 30, Succeeded: 28, Skipped: 2})
	d.same("skips", b.Skips, "[{The event has changed since it was chosen. 2}]")
	d.same("skipped", eventIDsOf(d.items(b, review.ItemSkipped)), "[evt_3 evt_4]")
	d.calledOnceEach(28)

	records := d.trail(review.AuditQuery{Action: audit.Replay, Fold: true})
	d.same("a record for each event", len(records), 28)
	for _, r := range records {
		d.same("record", []any{r.Batch, r.Actor, r.Reason, r.Outcome}, []any{b.ID, "the-operator", "handler fixed", "applied"})
	}
	lines := slices.DeleteFunc(d.trail(review.AuditQuery{Fold: true}), func(r review.AuditRecord) bool { return r.Batch == 0 })
	d.same("folded lines", len(lines), 1)
	d.same("the line", []any{lines[0].Action, lines[0].EventID, lines[0].Outcome, lines[0].ExternalSideEffects, lines[0].Detail["progress"]},
		[]any{"batch_start", "", "finished", true, "28 succeeded, 0 failed, 2 skipped"})
	d.same("opened", len(d.trail(review.AuditQuery{Batch: b.ID, Fold: true})), 29)
}

func TestBatchKeepsTheOrderOfOneObject(t *testing.T) {
	for _, eventType := range []string{"invoice.paid", "charge.succeeded"} {
		events := numbered(25, delivery{id: "evt", eventType: eventType, object: "obj_1"})
		var want []string
		for _, e := range events {
			want = append(want, e.id)
		}
		slices.Reverse(events)
		d, _ := failedDesk(t, events)
		b := d.preview(review.BatchRequest{Action: audit.Replay})
		d.work()
		d.feed()
		d.rests(d.start(b, review.BatchStart{}), review.BatchFinished)
		d.until("all are done", func() bool { return d.inState(inbox.Done) == len(want) })
		d.same(eventType, d.called(), want)
	}
}

func TestTryTenFirst(t *testing.T) {
	d, _ := failedDesk(t, numbered(25, delivery{id: "evt"}))
	d.work()
	d.feed()
	b := d.rests(d.start(d.preview(replayFailed), review.BatchStart{TryFirst: true, Rate: 1000}), review.BatchHalted)
	d.same("after the trial", []any{b.Halt, b.BatchCounts}, []any{"trial", review.BatchCounts{Total: 25, Succeeded: 10, Remaining: 15}})
	d.same("tried", slices.Sorted(slices.Values(d.called())), "[evt_0 evt_1 evt_2 evt_3 evt_4 evt_5 evt_6 evt_7 evt_8 evt_9]")
	d.rests(d.start(b, review.BatchStart{}), review.BatchFinished)
	d.calledOnceEach(25)
}

func TestTenFailuresInARowHaltABatch(t *testing.T) {
	d, _ := failedDesk(t, numbered(100, delivery{id: "evt"}))
	d.restart("effect = \"Ships goods\"\nretry = []", `retry = ["1h"]`)
	d.answerWith(http.StatusServiceUnavailable)
	d.work()
	d.feed()
	b := d.rests(d.start(d.preview(replayFailed), review.BatchStart{}), review.BatchHalted)
	if b.Halt != review.HaltOnFailures || !strings.Contains(b.HaltReason, "503") || b.Failed < 10 || b.Failed > 19 {
		t.Fatalf("halted by %q after %d failures: %s", b.Halt, b.Failed, b.HaltReason)
	}
	d.calledOnceEach(b.Failed)
	d.same("retrying, though judged by the first attempt", d.inState(inbox.Pending), b.Failed)

	failed := b.Failed
	d.answerWith(http.StatusOK)
	b = d.rests(d.start(b, review.BatchStart{}), review.BatchFinished)
	d.same("counts", b.BatchCounts, review.BatchCounts{Total: 100, Failed: failed, Succeeded: 100 - failed})
}

func TestScatteredFailuresDoNotHaltABatch(t *testing.T) {
	d, _ := failedDesk(t, numbered(60, delivery{id: "evt", object: "in_1"}))
	d.answerBy(func(id string) int {
		if strings.HasSuffix(id, "9") {
			return http.StatusOK
		}
		return http.StatusServiceUnavailable
	})
	d.work()
	d.feed()
	b := d.rests(d.start(d.preview(replayFailed), review.BatchStart{}), review.BatchFinished)
	d.same("counts", b.BatchCounts, review.BatchCounts{Total: 60, Failed: 54, Succeeded: 6})
}

func TestHaltAndCancelTakeBackUnstartedRequests(t *testing.T) {
	d, _ := failedDesk(t, numbered(40, delivery{id: "evt"}))
	d.feed()
	b := d.await(d.start(d.preview(replayFailed), review.BatchStart{}), func(b review.Batch) bool { return b.Outstanding > 0 && len(b.WaitingFor) > 0 })
	d.same("the window", []any{b.Outstanding, b.WaitingFor}, []any{10, "[No worker is running for route ship.]"})

	d.ok(errorOf(d.HaltBatch(d.ctx, d.operator, b.ID, "too early")))
	b = d.rests(b, review.BatchHalted)
	d.same("halted", []any{b.Remaining, d.inState(inbox.Failed), b.HaltReason}, []any{40, 40, "Halted by the-operator. too early."})

	b = d.await(d.start(b, review.BatchStart{Rate: 50}), func(b review.Batch) bool { return b.Outstanding == 25 })
	d.ok(errorOf(d.CancelBatch(d.ctx, d.operator, b.ID, "")))
	b = d.rests(b, review.BatchCancelled)
	d.same("cancelled", []any{b.BatchCounts, d.inState(inbox.Failed)}, []any{review.BatchCounts{Total: 40, Remaining: 40}, 40})
	for _, r := range d.trail(review.AuditQuery{Action: audit.Replay}) {
		d.same("outcome", r.Outcome, inbox.OutcomeWithdrawn)
	}
}

func TestRateIsNeverExceeded(t *testing.T) {
	d, _ := failedDesk(t, numbered(21, delivery{id: "evt"}))
	d.feed()
	d.feed()
	b := d.rests(d.start(d.preview(review.BatchRequest{Action: audit.Dismiss}), review.BatchStart{Rate: 40}), review.BatchFinished)
	d.same("dismissed", []int{b.Succeeded, d.inState(inbox.Dismissed)}, []int{21, 21})
	d.same("ahead of the rate", d.count(`(SELECT at, row_number() OVER (ORDER BY seq) - 1 AS n FROM redrive.audit WHERE action = 'dismiss') r
		WHERE at < $1::timestamptz + n * interval '25 milliseconds'`, b.StartedAt), 0)
}

func TestBatchSurvivesRestartsWithTwoFeeders(t *testing.T) {
	d, _ := failedDesk(t, numbered(150, delivery{id: "evt"}), numbered(150, delivery{id: "evt_shop", source: "shop"}))
	d.work()
	b := d.start(d.preview(replayFailed), review.BatchStart{Rate: 400})
	for b.State != review.BatchFinished {
		d.restart()
		first := d.feed()
		d.restart()
		second := d.feed()
		goal := b.Succeeded + 40
		b = d.await(b, func(b review.Batch) bool { return b.Succeeded >= goal || b.State == review.BatchFinished })
		first()
		second()
	}
	d.same("counts", b.BatchCounts, review.BatchCounts{Total: 300, Succeeded: 300})
	d.calledOnceEach(300)
	d.same("records", len(d.trail(review.AuditQuery{Action: audit.Replay, Batch: b.ID})), 300)
	status, err := d.VerifyAudit(d.ctx, d.auditor, "")
	d.ok(err)
	d.same("the trail is intact", status.Intact, true)
}

func TestRevokingTheStarterHaltsABatch(t *testing.T) {
	d, _ := failedDesk(t, numbered(30, delivery{id: "evt"}))
	lead, b := d.as("lead"), d.preview(replayFailed)
	stop := d.feed()
	d.ok(errorOf(d.StartBatch(d.ctx, lead, b.ID, review.BatchStart{Reason: "fixed"})))
	d.await(b, func(b review.Batch) bool { return b.Outstanding > 0 })
	d.ok(errorOf(d.access.RevokeTokens(d.ctx, audit.System, "the-lead")))
	b = d.rests(b, review.BatchHalted)
	d.same("revoked", []any{b.Halt, b.Remaining, strings.Contains(b.HaltReason, "revoked")}, []any{"access", 30, true})

	stop()
	d.ok(errorOf(d.StartBatch(d.ctx, d.as("lead"), b.ID, review.BatchStart{Reason: "fixed"})))
	d.restart(`"events.replay", "events.force", `, "")
	d.feed()
	b = d.rests(b, review.BatchHalted)
	d.same("demoted", []any{b.Remaining, strings.Contains(b.HaltReason, "events.replay")}, []any{30, true})

	d.work()
	d.rests(d.start(b, review.BatchStart{}), review.BatchFinished)
	d.calledOnceEach(30)
}

func TestChangedSideEffectsSkipTheirEvents(t *testing.T) {
	d, _ := failedDesk(t, numbered(3, delivery{id: "evt", source: "shop"}))
	b := d.preview(replayFailed)
	d.restart(`side_effects = "none"`, `side_effects = "external"`)
	d.feed()
	b = d.rests(d.start(b, review.BatchStart{}), review.BatchFinished)
	d.same("skipped", []any{b.Skipped, strings.Contains(b.Skips[0].Why, "side effects")}, []any{3, true})
}

func TestPausedRouteAndHeldEventsDoNotClogABatch(t *testing.T) {
	d, ids := failedDesk(t,
		numbered(31, delivery{id: "evt_ledger", eventType: "charge.succeeded", object: "ch_1"}),
		numbered(15, delivery{id: "evt_free", eventType: "charge.succeeded", second: 300}),
		numbered(20, delivery{id: "evt_ship", second: 100}),
		numbered(20, delivery{id: "evt_mail", source: "shop", second: 200}))
	d.ok(d.PauseRoute(d.ctx, d.operator, "ship", "bad deploy"))
	// The ledger's oldest event stays failed, and holds the thirty after it.
	b := d.preview(review.BatchRequest{Action: audit.Replay, Events: strings.Fields(strings.Trim(fmt.Sprint(ids[1:]), "[]"))})
	d.work()
	d.feed()
	b = d.await(d.start(b, review.BatchStart{}), func(b review.Batch) bool { return b.Succeeded == 35 && b.Held == 30 && len(b.WaitingFor) == 2 })
	d.same("counts", b.BatchCounts, review.BatchCounts{Total: 85, Succeeded: 35, Outstanding: 30, Held: 30, Remaining: 20})
	d.same("waiting for", []bool{strings.Contains(b.WaitingFor[0], "ship is paused"), strings.Contains(b.WaitingFor[1], "held")}, []bool{true, true})

	d.ok(d.ResumeRoute(d.ctx, d.operator, "ship", "rolled back"))
	d.act(ids[30], audit.Dismiss)
	d.act(ids[0], audit.Replay)
	b = d.rests(b, review.BatchFinished)
	d.same("counts", b.BatchCounts, review.BatchCounts{Total: 85, Succeeded: 84, Skipped: 1})
}

func TestProviderOutageDoesNotClogARefetch(t *testing.T) {
	events := numbered(30, delivery{id: "evt"})
	d, ids := failedDesk(t, events, numbered(2, delivery{id: "evt_order", eventType: "order.paid", second: 100}))
	for _, e := range events {
		d.stripe.SetObject("", fmt.Appendf(nil, `{"id":"in_%s","object":"invoice"}`, e.id))
	}
	d.stripe.SetDown(true)
	d.work()
	d.feed()
	b := d.preview(review.BatchRequest{Action: audit.Refetch})
	// Their being skipped shows that the batch got past the events that wait.
	for _, id := range ids[len(events):] {
		d.act(id, audit.Dismiss)
	}
	b = d.start(b, review.BatchStart{})
	b = d.await(b, func(b review.Batch) bool {
		return b.Skipped == 2 && strings.Contains(fmt.Sprint(b.WaitingFor), "provider of billing")
	})
	d.same("while it is down", b.BatchCounts, review.BatchCounts{Total: 32, Outstanding: 10, Remaining: 20, Skipped: 2})
	d.stripe.SetDown(false)
	d.same("afterwards", d.rests(b, review.BatchFinished).Succeeded, 30)
}

func TestBatchMarksUnknownOutcomesDone(t *testing.T) {
	d := newDesk(t)
	d.answerWith(http.StatusBadGateway)
	d.process(numbered(12, delivery{id: "evt"})...)
	d.ok(d.PauseRoute(d.ctx, d.operator, "ship", "bad deploy"))
	d.feed()
	d.rests(d.start(d.preview(review.BatchRequest{Action: audit.MarkDone, IncludeUnknown: true}), review.BatchStart{}), review.BatchFinished)
	d.same("done", d.count(`redrive.event_states WHERE state = 'done' AND effect = 'yes'`), 12)
	d.calledOnceEach(12)
}

func TestBusyObjectDoesNotHideFailures(t *testing.T) {
	d, _ := failedDesk(t, numbered(100, delivery{id: "evt", object: "in_1"}))
	d.answerBy(func(string) int {
		time.Sleep(50 * time.Millisecond)
		return http.StatusServiceUnavailable
	})
	d.work()
	d.feed()
	b := d.rests(d.start(d.preview(replayFailed), review.BatchStart{}), review.BatchHalted)
	d.same("all are failed again, tried or not", []int{d.inState(inbox.Failed), b.Failed + b.Remaining}, []int{100, 100})
	d.calledOnceEach(b.Failed)
}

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
