package review_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/review"
)

func TestReplayIsRecordedBesideItsOutcome(t *testing.T) {
	d := newDesk(t)
	id := d.process(delivery{id: "evt_1"})[0]
	result, err := d.Act(d.ctx, d.operator, id, audit.Replay, review.ActionRequest{Reason: "\uFEFF fixed for buyer@example.com with whsec_billing_secret\x00\r\n"})
	d.ok(err)
	d.same("what runs", []any{result.Route, result.ExternalSideEffects}, []any{"ship", true})
	_, err = d.Act(d.ctx, d.operator, id, audit.Replay, review.ActionRequest{Reason: "a double click"})
	d.refused(err, fault.Conflict)

	d.answerWith(http.StatusOK)
	d.process()
	d.same("calls", d.called(), []string{"evt_1"})
	records := d.trail(review.AuditQuery{Event: id, Action: audit.Replay})
	d.same("records", []any{len(records), records[0].Outcome}, []any{2, review.OutcomeRefused})
	r := records[1]
	d.same("record", []any{r.Seq, r.Actor, r.EventID, r.Outcome, r.ExternalSideEffects}, []any{result.Seq, "the-operator", "evt_1", "applied", true})
	if !strings.HasPrefix(r.Reason, "fixed for") || strings.Contains(r.Reason, "buyer@") || strings.Contains(r.Reason, "billing_secret") {
		t.Errorf("the reason was stored as %q", r.Reason)
	}
}

func TestActionsAreRefusedInOrder(t *testing.T) {
	d := newDesk(t)
	id := d.process(delivery{id: "evt_1"})[0]
	fine := review.ActionRequest{Reason: "checked"}
	for _, c := range []struct {
		name, role string
		sources    []string
		id         int64
		action     audit.Action
		req        review.ActionRequest
		want       fault.Code
		recorded   bool
	}{
		{"a viewer, before the reason is looked at", "support", nil, id, audit.Replay, review.ActionRequest{}, fault.Forbidden, true},
		{"an auditor", "auditor", nil, id, audit.Dismiss, fine, fault.Forbidden, true},
		{"a viewer learns nothing of what exists", "support", nil, id + 1, audit.Replay, fine, fault.Forbidden, false},
		{"out of scope", "operator", []string{"shop"}, id, audit.Replay, fine, fault.NotFound, true},
		{"no such event", "operator", nil, id + 1, audit.Replay, fine, fault.NotFound, false},
		{"force", "operator", nil, id, audit.Replay, review.ActionRequest{Reason: "again", Force: true}, fault.Forbidden, true},
		{"a forced dismissal", "lead", nil, id, audit.Dismiss, review.ActionRequest{Reason: "again", Force: true}, fault.Invalid, false},
		{"a blank reason", "operator", nil, id, audit.Replay, review.ActionRequest{Reason: " \r\n"}, fault.Invalid, false},
		{"a long reason", "operator", nil, id, audit.Replay, review.ActionRequest{Reason: strings.Repeat("é", review.MaxReason+1)}, fault.Invalid, false},
		{"not an action", "operator", nil, id, audit.Erase, fine, fault.Invalid, false},
		{"not dismissed", "operator", nil, id, audit.Restore, fine, fault.Conflict, true},
		{"changed since shown", "operator", nil, id, audit.Replay, review.ActionRequest{Reason: "x", Revision: new(int32(99))}, fault.Conflict, true},
		{"other side effects than shown", "operator", nil, id, audit.Replay, review.ActionRequest{Reason: "x", SideEffects: config.None}, fault.Conflict, true},
	} {
		denials := review.AuditQuery{Event: id, Denied: true}
		before := len(d.trail(denials))
		_, err := d.Act(d.ctx, d.as(c.role, c.sources...), c.id, c.action, c.req)
		d.same(c.name, fault.CodeOf(err), c.want)
		after := d.trail(denials)
		if d.same(c.name+" is recorded", len(after) > before, c.recorded); c.recorded {
			d.same(c.name, []any{after[0].Actor, after[0].Action, after[0].Source, after[0].EventID}, []any{"the-" + c.role, c.action, "billing", "evt_1"})
		}
	}
	d.same("state", d.event(id).State, inbox.Failed)
}

func TestNothingHappensWithoutItsRecord(t *testing.T) {
	d := newDesk(t)
	id := d.process(delivery{id: "evt_1"})[0]
	lead, cause, b := d.as("lead"), d.event(id).Cause, d.preview(replayFailed)
	d.breakTrail()
	for name, try := range map[string]func() error{
		"replay": func() error {
			return errorOf(d.Act(d.ctx, d.operator, id, audit.Replay, review.ActionRequest{Reason: "x"}))
		},
		"reveal": func() error { return errorOf(d.Reveal(d.ctx, lead, id, "x")) },
		"pause":  func() error { return d.PauseRoute(d.ctx, d.operator, "ship", "x") },
		"note":   func() error { return d.NoteEvent(d.ctx, d.operator, id, review.NoteRequest{Text: "x"}) },
		"assign": func() error { return d.TriageCause(d.ctx, d.operator, cause, review.TriageRequest{Assignee: new("x")}) },
		"start":  func() error { return errorOf(d.StartBatch(d.ctx, d.operator, b.ID, review.BatchStart{Reason: "x"})) },
		"export": func() error { return errorOf(d.ExportAudit(d.ctx, d.auditor, review.AuditQuery{}, "csv")) },
		"reconcile": func() error {
			return errorOf(d.Reconcile(d.ctx, d.operator, "billing", review.ReconcileRequest{Reason: "x"}))
		},
	} {
		if err := try(); err == nil || fault.CodeOf(err) != "" {
			t.Errorf("%s gave %v, want the trail's error", name, err)
		}
	}
	for _, rows := range []string{
		"queue", "notes", "triage", "reconcile_requests", "routes WHERE paused_at IS NOT NULL", "batches WHERE state <> 'preview'",
	} {
		d.same(rows, d.count("redrive."+rows), 0)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestDismissRestoreMarkDoneAndForce(t *testing.T) {
	d := newDesk(t)
	id := d.process(delivery{id: "evt_1"})[0]
	for _, step := range []struct {
		action audit.Action
		want   inbox.State
	}{{audit.Dismiss, inbox.Dismissed}, {audit.Restore, inbox.Failed}, {audit.MarkDone, inbox.Done}} {
		d.act(id, step.action)
		d.same(string(step.action), d.event(id).State, step.want)
	}
	d.answerWith(http.StatusOK)
	d.act(id, audit.Replay)
	d.process()
	d.same("calls of a plain replay", len(d.called()), 0)
	d.ok(errorOf(d.Act(d.ctx, d.as("lead"), id, audit.Replay, review.ActionRequest{Reason: "lost parcel", Force: true})))
	d.process()
	d.same("calls of a forced one", len(d.called()), 1)
}

func TestReveal(t *testing.T) {
	d := newDesk(t)
	sent := delivery{id: "evt_1"}
	id, lead := d.receive(sent)[0], d.as("lead")
	d.refused(errorOf(d.Reveal(d.ctx, d.operator, id, "curious")), fault.Forbidden)
	d.refused(errorOf(d.Reveal(d.ctx, d.as("lead", "shop"), id, "dispute")), fault.NotFound)
	d.refused(errorOf(d.Reveal(d.ctx, lead, id, "")), fault.Invalid)
	revealed, err := d.Reveal(d.ctx, lead, id, "dispute")
	d.ok(err)
	d.same("bytes", revealed.Body, sent.body())
	d.exec(`DELETE FROM redrive.payloads`)
	d.refused(errorOf(d.Reveal(d.ctx, lead, id, "dispute")), fault.Conflict)
	d.same("records", len(d.trail(review.AuditQuery{Action: audit.Reveal, EventID: "evt_1"})), 4)
}

func TestPauseAndResume(t *testing.T) {
	d := newDesk(t)
	d.refused(d.PauseRoute(d.ctx, d.as("support"), "ship", "x"), fault.Forbidden)
	d.refused(d.PauseRoute(d.ctx, d.as("operator", "shop"), "ship", "x"), fault.NotFound)
	d.refused(d.PauseRoute(d.ctx, d.operator, "nowhere", "x"), fault.NotFound)
	d.refused(d.PauseRoute(d.ctx, d.operator, "ship", ""), fault.Invalid)
	d.ok(d.PauseRoute(d.ctx, d.operator, "ship", "bad deploy"))
	d.refused(d.PauseRoute(d.ctx, d.operator, "ship", "bad deploy"), fault.Conflict)
	id := d.receive(delivery{id: "evt_1"})[0]
	d.same("paused", d.event(id).Paused, true)
	d.ok(d.ResumeRoute(d.ctx, d.operator, "ship", "rolled back"))
	d.same("paused", d.event(id).Paused, false)
}

func TestResolvedCauseReopensWhenItsErrorReturns(t *testing.T) {
	d := newDesk(t)
	cause := d.event(d.process(delivery{id: "evt_1"})[0]).Cause
	triage := func(req review.TriageRequest) error { return d.TriageCause(d.ctx, d.operator, cause, req) }
	d.refused(triage(review.TriageRequest{}), fault.Invalid)
	d.refused(triage(review.TriageRequest{Status: new(review.CauseReopened)}), fault.Invalid)
	d.refused(d.TriageCause(d.ctx, d.as("support"), cause, review.TriageRequest{Assignee: new("x")}), fault.Forbidden)
	d.refused(d.NoteCause(d.ctx, d.as("support", "shop"), cause, review.NoteRequest{Text: "x"}), fault.NotFound)
	d.refused(d.NoteCause(d.ctx, d.operator, cause, review.NoteRequest{Text: " "}), fault.Invalid)

	d.ok(d.inbox.Fold(d.ctx))
	d.ok(triage(review.TriageRequest{Status: new(review.CauseStatus(" Resolved "))}))
	d.ok(triage(review.TriageRequest{Assignee: new(" oncall@example.com ")}))
	d.ok(d.NoteCause(d.ctx, d.as("support"), cause, review.NoteRequest{Text: "Rolled back"}))
	shown, err := d.Cause(d.ctx, d.operator, cause)
	d.ok(err)
	d.same("cause", []any{shown.Status, shown.Assignee, shown.Notes[0].Text}, []any{"resolved", "oncall@example.com", "Rolled back"})

	d.process(delivery{id: "evt_2"})
	d.ok(d.inbox.Fold(d.ctx))
	shown, err = d.Cause(d.ctx, d.operator, cause)
	d.ok(err)
	d.same("status", shown.Status, review.CauseReopened)
}

func TestEscalationFollowsItsEvent(t *testing.T) {
	d := newDesk(t)
	support, id := d.as("support"), d.receive(delivery{id: "evt_1"})[0]
	for _, link := range []string{"javascript:alert(1)", "tickets.example.com/1", "https://", "https://user:word@example.com/", "https://example.com/?who=buyer%40example.com"} {
		d.refused(errorOf(d.Escalate(d.ctx, support, id, review.EscalateRequest{Ticket: link})), fault.Invalid)
	}
	d.refused(errorOf(d.Escalate(d.ctx, d.auditor, id, review.EscalateRequest{})), fault.Forbidden)
	escalated, err := d.Escalate(d.ctx, support, id, review.EscalateRequest{Text: "buyer@example.com is waiting", Ticket: " HTTPS://tickets.example.com/view?id=7 "})
	d.ok(err)
	d.same("owner", escalated.Owner, "Payments")
	d.same("without a cause", d.count(`redrive.open_escalations
		WHERE cause = 0 AND ticket = 'https://tickets.example.com/view?id=7' AND body LIKE '%is waiting' AND body NOT LIKE '%buyer%'`), 1)

	d.process(append(numbered(5, delivery{id: "evt_mail", source: "shop"}), numbered(5, delivery{id: "evt_order", eventType: "order.paid"})...)...)
	causes, err := d.Causes(d.ctx, support, review.CauseFilter{})
	d.ok(err)
	d.same("the first cause", causes.Causes[0].ID, d.event(id).Cause)
	d.act(id, audit.MarkDone)
	d.same("once done", d.count(`redrive.open_escalations`), 0)
}

func TestReconcileGoesBackOnlyAfterADryRun(t *testing.T) {
	d := newDesk(t)
	ask := func(source string, req review.ReconcileRequest) error {
		req.Reason = "outage"
		return errorOf(d.Reconcile(d.ctx, d.operator, source, req))
	}
	yesterday := time.Now().Add(-24 * time.Hour)
	d.refused(errorOf(d.Reconcile(d.ctx, d.as("support"), "billing", review.ReconcileRequest{})), fault.Forbidden)
	d.refused(errorOf(d.Reconcile(d.ctx, d.operator, "billing", review.ReconcileRequest{})), fault.Invalid)
	d.refused(ask("nowhere", review.ReconcileRequest{}), fault.NotFound)
	d.refused(ask("shop", review.ReconcileRequest{}), fault.Conflict)
	d.refused(ask("billing", review.ReconcileRequest{Since: new(time.Now().Add(time.Hour)), DryRun: true}), fault.Invalid)
	d.refused(ask("billing", review.ReconcileRequest{Since: &yesterday}), fault.Conflict)
	d.ok(ask("billing", review.ReconcileRequest{Since: &yesterday, DryRun: true}))
	d.refused(ask("billing", review.ReconcileRequest{Since: &yesterday}), fault.Conflict)
	d.refused(errorOf(d.LatestReconcile(d.ctx, d.as("support", "shop"), "billing")), fault.NotFound)

	d.stripe.AddEvent(delivery{id: "evt_lost", second: int(time.Now().Add(-time.Hour).Unix()) - firstSecond}.body())
	d.answerWith(http.StatusOK)
	d.work()
	var counted *review.ReconcileRun
	d.until("the dry run ends", func() bool {
		var err error
		counted, err = d.LatestReconcile(d.ctx, d.operator, "billing")
		d.ok(err)
		return counted.State == review.ReconcileFinished
	})
	d.same("counted, not taken in", []any{counted.Missing, d.count(`redrive.events`)}, []any{1, 0})
	d.ok(ask("billing", review.ReconcileRequest{Since: counted.Since}))
	d.until("the lost event is done", func() bool { return d.inState(inbox.Done) == 1 })
	records := d.trail(review.AuditQuery{Action: review.AuditReconcile, ExternalOnly: true})
	d.same("requests that can act", len(records), 1)
	d.same("its row", d.count(`redrive.reconcile_requests WHERE seq = $1 AND NOT dry_run`, records[0].Seq), 1)
}
