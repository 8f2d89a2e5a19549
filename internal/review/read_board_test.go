package review_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"redrive/internal/access"
	"redrive/internal/audit"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/postgres"
	"redrive/internal/provider"
	"redrive/internal/review"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
)

func (s *scene) overview(p *access.Principal) review.Overview {
	s.fold()
	return assert.Must(s.Overview(s.t.Context(), p, ""))
}

func (s *scene) causes(p *access.Principal, f review.CauseFilter) []review.Cause {
	s.fold()
	return assert.Must(s.Causes(s.t.Context(), p, f)).Causes
}

func TestOverviewFollowsAnIncident(t *testing.T) {
	s := newScene(t)
	verdictIs := func(want string) review.Overview {
		t.Helper()
		o := s.overview(s.operator)
		assert.Equal(t, "verdict", string(o.Verdict.Tone)+": "+o.Verdict.Headline.Format(func(time.Time) string { return "TIME" }), want)
		return o
	}
	o := verdictIs("neutral: Waiting for the first event")
	assert.Equal(t, "route and worker steps", fmt.Sprint(o.Setup[1].Done, o.Setup[2].Done), "true false")

	s.inbox.Reject("billing", provider.ReasonWrongSignature)
	s.fold()
	verdictIs("warning: Requests to billing are being refused (wrong signature)")

	var ids []int64
	for n := range 4 {
		ids = append(ids, s.receive("billing", fmt.Sprint("evt_", n), "checkout.session.completed", fmt.Sprint("cs_", n)))
	}
	verdictIs("bad: Fulfilment without a running worker; 4 waiting, all stored")
	s.workerIsLive()
	verdictIs("good: Everything is flowing")
	s.sql(`update redrive.queue set since = since - interval '1 hour'`)
	verdictIs("warning: Fulfilment delayed since TIME; 4 waiting, all stored")

	s.work("fulfilment", refused)
	s.sql(`update redrive.causes set first_at = first_at - interval '90 days'`)
	o = verdictIs("bad: Fulfilment failing since TIME; 4 affected, all stored")
	mentions(t, o.Verdict.Headline.String(), s.detail(s.support, ids[0]).ReceivedAt.Format(time.RFC3339))
	assert.Equal(t, "detail", o.Verdict.Detail.String(), "Review traces this to 1 cause. The owner is Warehouse.")
	route := o.Routes[0]
	assert.Equal(t, "route", fmt.Sprintln(route.Name, route.Owner, route.Failed, route.Trend, route.CanPause), "fulfilment Warehouse 4 growing true\n")
	assert.Equal(t, "what needs a person", fmt.Sprint(o.Causes, o.Needs[0].Failed, len(o.Needs[0].Samples)), "1 4 3")
	assert.Equal(t, "rejections", o.Sources[0].Rejections, 1)

	s.command(audit.Replay, "billing", ids[0])
	s.work("fulfilment", accepted)
	verdictIs("bad: 3 failed events need a person")
	ids = append(ids, s.receive("billing", "evt_fresh", "invoice.paid", "in_fresh"))
	s.work("ledger", refused)
	o = verdictIs("bad: 4 failed events need a person")
	mentions(t, fmt.Sprint(o.Verdict.Also), "Ledger failing since", "1 affected")
	mentions(t, o.Verdict.Detail.String(), "The owners are Warehouse and ")
	for _, id := range ids[1:] {
		s.command(audit.Dismiss, "billing", id)
	}
	assert.Equal(t, "set-up steps after the first success", len(verdictIs("good: Everything is flowing").Setup), 0)
	s.pause("ledger")
	verdictIs("warning: Ledger paused since TIME; 0 waiting, all stored")

	for period, steps := range map[review.Period]int{review.PeriodHour: 60, review.PeriodDay: 24, review.PeriodWeek: 56} {
		chart := assert.Must(s.Overview(t.Context(), s.support, period)).Chart
		var received, succeeded, failures int64
		for _, p := range chart.Points {
			received, succeeded, failures = received+p.Received, succeeded+p.Succeeded, failures+p.Failures
		}
		assert.Equal(t, string(period), fmt.Sprint(len(chart.Points), received, succeeded, failures), fmt.Sprint(steps, 5, 1, 5))
	}
	assert.Equal(t, "an unknown period", faultOf(s.Overview(t.Context(), s.support, "year")), fault.Invalid)
}

func TestVerdictTellsAProvidersOutageFromPastFailures(t *testing.T) {
	s := newScene(t)
	s.workerIsLive()
	for i, result := range []inbox.Result{refused, throttled, accepted} {
		s.receive("billing", fmt.Sprint("evt_", i), "customer.subscription.updated", fmt.Sprint("sub_", i))
		s.work("entitlements", result)
	}
	verdict := s.overview(s.operator).Verdict
	assert.Equal(t, "headline", verdict.Headline.String(), "1 failed event needs a person")
	mentions(t, fmt.Sprint(verdict.Also), "Entitlements waiting for the provider since", "1 affected")
}

func TestOverviewWarnsOfStuckMachinery(t *testing.T) {
	// A server of its own, because transaction ids are shared by all of a server's databases.
	pool := pgtest.Open(t, pgtest.NewServer(t).URL())
	if err := postgres.Migrate(t.Context(), pool); err != nil {
		t.Fatal(err)
	}
	s := sceneOn(t, pool, sceneConfig)
	s.sql(`select redrive.emit('ship', 'ship_1', '{}')`)
	warnings := func(p *access.Principal) string { return fmt.Sprint(s.overview(p).Warnings) }
	mentions(t, warnings(s.operator), "outbox", "no worker is running")
	conceals(t, warnings(s.as("operator", "billing")), "outbox")

	report := assert.Must(s.pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead}))
	defer report.Rollback(t.Context())
	assert.Must(report.Exec(t.Context(), `set local application_name = 'nightly report'; select from redrive.queue`))
	conceals(t, warnings(s.operator), "nightly report")

	// Subtransactions that write use up transaction ids, which ages the snapshot.
	s.sql(`create unlogged table churn (n int);
		do $$ begin for n in 1..100001 loop begin insert into churn values (n); exception when others then end; end loop; end $$`)
	mentions(t, warnings(s.operator), "(nightly report) holds an old snapshot")
}

func TestReviewGroupsByCause(t *testing.T) {
	s := newScene(t)
	first := s.receive("billing", "evt_1", "invoice.sent", "in_1")
	s.receive("billing", "evt_2", "invoice.paid", "in_2")
	s.work("ledger", refused)
	s.receive("billing", "evt_held", "invoice.paid", "in_1")
	s.work("ledger", accepted)
	retrying := s.receive("billing", "evt_retry", "charge.failed", "ch_1")
	s.work("receipts", unreachable)
	s.receive("billing", "evt_plan", "plan.created", "in_9")
	onlyLate := s.receive("shop", "evt_late", "charge.failed", "ch_2")

	listed := func(p *access.Principal, f review.CauseFilter) string {
		var lines []string
		for _, c := range s.causes(p, f) {
			lines = append(lines, fmt.Sprintf("%s %d/%d/%d/%d", c.Route, c.Failed, c.Retrying, c.Held, c.Unsupported))
		}
		return strings.Join(lines, ", ")
	}
	assert.Equal(t, "causes", listed(s.support, review.CauseFilter{}), "ledger 2/0/1/0,  0/0/0/1, receipts 0/1/0/0")
	assert.Equal(t, "causes that need a person", assert.Must(s.OpenCauses(t.Context(), s.support)), 2)

	ledger := s.causes(s.operator, review.CauseFilter{Route: "ledger"})[0]
	mentions(t, ledger.Pattern, "BookingError")
	mentions(t, assert.Must(s.Cause(t.Context(), s.operator, ledger.ID)).Diagnostic, "BookingError")
	forSupport := assert.Must(s.Cause(t.Context(), s.support, ledger.ID))
	conceals(t, []any{forSupport, s.causes(s.support, review.CauseFilter{}), s.overview(s.support)}, "BookingError")
	assert.Equal(t, "events and types", providerIDs(forSupport.Events)+fmt.Sprint(forSupport.Types), "evt_held evt_2 evt_1[{invoice.paid 2} {invoice.sent 1}]")

	assert.Must(s.Escalate(t.Context(), s.support, retrying, review.EscalateRequest{}))
	assert.Must(s.Escalate(t.Context(), s.support, onlyLate, review.EscalateRequest{}))
	list := assert.Must(s.Causes(t.Context(), s.operator, review.CauseFilter{}))
	assert.Equal(t, "lifted, and waiting without a cause", list.Causes[0].Route+" "+list.Waiting[0].Event.EventID, "receipts evt_late")
	assert.Equal(t, "the escalation among its notes", assert.Must(s.Cause(t.Context(), s.operator, list.Causes[0].ID)).Notes[0].Event.ID, retrying)

	s.sql(`insert into redrive.triage values ($1, 'The-Operator', 'resolved', now())`, ledger.ID)
	assert.Equal(t, "mine", listed(s.operator, review.CauseFilter{Mine: true}), "ledger 2/0/1/0")
	assert.Equal(t, "another's", listed(s.support, review.CauseFilter{Mine: true}), "")
	assert.Equal(t, "unassigned", listed(s.operator, review.CauseFilter{Unassigned: true}), "receipts 0/1/0/0,  0/0/0/1")

	standing := func() string {
		c := s.causes(s.operator, review.CauseFilter{Mine: true})[0]
		return fmt.Sprint(c.Status, " ", c.SucceedingSince != nil)
	}
	s.command(audit.Replay, "billing", first)
	s.work("ledger", accepted)
	assert.Equal(t, "status, and succeeding again", standing(), "resolved true")
	s.receive("billing", "evt_3", "invoice.paid", "in_3")
	s.work("ledger", refused)
	assert.Equal(t, "when the error returns", standing(), "reopened false")
}

func TestCauseSaysWhenCallsMayHaveTakenEffect(t *testing.T) {
	s := newScene(t)
	s.receive("billing", "evt_1", "checkout.session.completed", "cs_1")
	s.work("fulfilment", timedOut)
	s.receive("billing", "evt_2", "checkout.session.completed", "cs_2")
	s.work("fulfilment", refused)
	s.receive("billing", "evt_3", "customer.subscription.updated", "sub_1")
	s.work("entitlements", timedOut)
	causes := s.causes(s.support, review.CauseFilter{})
	assert.Equal(t, "causes", len(causes), 3)
	for _, c := range causes {
		want := c.Samples[0].EventID == "evt_1"
		assert.Equal(t, c.Samples[0].EventID+" must be settled", c.Unknown, want)
		assert.Equal(t, "and its next step says so", strings.Contains(assert.Must(s.Cause(t.Context(), s.support, c.ID)).NextStep.String(), "may have"), want)
	}
}

func TestRejectionsNameAFix(t *testing.T) {
	s := newScene(t)
	for _, reason := range []string{provider.ReasonWrongSignature, provider.ReasonWrongSignature, inbox.RejectedTooLarge} {
		s.inbox.Reject("billing", reason)
	}
	s.fold()
	s.sql(`insert into redrive.rejections values (now() - interval '2 days', 'shop', 'earlier', 5)`)
	list := assert.Must(s.Rejections(t.Context(), s.support, ""))
	assert.Equal(t, "in a day", fmt.Sprint(list.Total, len(list.Rejections)), "3 2")
	mentions(t, fmt.Sprint(list.Rejections), "signing secret", "hooks.max_body", "Payments on-call")
	assert.Equal(t, "in a week", assert.Must(s.Rejections(t.Context(), s.support, review.PeriodWeek)).Total, 8)
}

func TestReconciliationSaysHowFarItHasChecked(t *testing.T) {
	s := newScene(t)
	status := func(source int) string { return s.overview(s.support).Sources[source].Reconciliation.Status.String() }
	mentions(t, status(0), "Not checked against the provider yet")
	mentions(t, status(1), "no api_key")

	s.sql(`insert into redrive.reconcile_sources (source, first_ran_at) values ('billing', now());
		insert into redrive.reconcile_cursors (source, account, starts_at, checked_through, recovered)
		values ('billing', '', now(), '2027-01-02 14:05Z', 1), ('billing', 'acct_1', now(), '2027-01-02 15:00Z', 2)`)
	assert.Equal(t, "status", status(0), "Checked through 2027-01-02T14:05:00Z.")
	s.sql(`update redrive.reconcile_cursors set problem = 'the provider is down', gap_found_at = now(),
		gap_from = '2026-11-01Z', gap_to = '2026-12-01Z' where account <> ''`)
	mentions(t, status(0), "the provider is down", "older than the provider keeps")
	assert.Equal(t, "recovered, as a lookup tells it", assert.Must(s.Lookup(t.Context(), s.support, "x", review.Paging{})).Freshness[0].Recovered, 3)
}

func TestScopeHoldsInEveryRead(t *testing.T) {
	s := newScene(t)
	ctx := t.Context()
	hidden := s.receiveFor("billing", "evt_private", "invoice.paid", "in_1", "one@example.com")
	s.work("ledger", refused)
	late := s.receive("billing", "evt_private_late", "charge.succeeded", "ch_9")
	visible := s.receiveFor("shop", "evt_1", "order.paid", "in_1", "one@example.com")
	s.pause("receipts")
	s.inbox.Reject("billing", provider.ReasonWrongSignature)
	assert.Must(s.Escalate(ctx, s.support, hidden, review.EscalateRequest{}))
	assert.Must(s.Escalate(ctx, s.support, late, review.EscalateRequest{}))
	cause := s.causes(s.operator, review.CauseFilter{})[0].ID

	reads := func(p *access.Principal) (views []any, codes []fault.Code) {
		keep := func(view any, err error) { views, codes = append(views, view), append(codes, fault.CodeOf(err)) }
		keep(s.Summary(ctx, p))
		keep(s.FilterOptions(ctx, p))
		for _, f := range []review.Filter{{}, {Query: "in_1"}, {Query: "evt_private"}, {Source: "billing"}, {Cause: cause}} {
			keep(s.Events(ctx, p, f, review.Paging{}))
		}
		keep(s.NewSince(ctx, p, review.Filter{}, "0-0"))
		keep(s.Event(ctx, p, visible))
		keep(s.Lookup(ctx, p, "one@example.com", review.Paging{}))
		keep(s.Overview(ctx, p, ""))
		keep(s.Routes(ctx, p))
		keep(s.Causes(ctx, p, review.CauseFilter{}))
		keep(s.OpenCauses(ctx, p))
		keep(s.Delays(ctx, p))
		keep(s.Rejections(ctx, p, ""))
		return views, codes
	}
	scoped := s.as("operator", "shop")
	views, codes := reads(scoped)
	for i, view := range views {
		assert.Equal(t, fmt.Sprintf("the error of %T", view), codes[i], "")
		conceals(t, view, "billing", "evt_private", "ledger", "receipts", "invoice.paid", "Payments", "answered 422", `"failed":1`, `"pending":2`, `"failures":1`, "has failed")
	}
	assert.Equal(t, "news", views[7], any(review.News{Count: 1}))
	assert.Equal(t, "open causes", assert.Must(s.OpenCauses(ctx, scoped)), 0)
	assert.Equal(t, "an event", faultOf(s.Event(ctx, scoped, hidden)), fault.NotFound)
	assert.Equal(t, "a cause", faultOf(s.Cause(ctx, scoped, cause)), fault.NotFound)

	views, codes = reads(&access.Principal{Actor: scoped.Actor})
	for i, view := range views {
		assert.Equal(t, fmt.Sprintf("%T without a grant", view), codes[i], fault.Forbidden)
	}

	// One grant's permission does not combine with another's sources.
	scoped.Grants = append(scoped.Grants, s.as("auditor", "billing").Grants...)
	d := s.detail(scoped, hidden)
	conceals(t, []any{d, s.causes(scoped, review.CauseFilter{}), assert.Must(s.Cause(ctx, scoped, cause))}, "BookingError")
	assert.Equal(t, "replay", d.Actions.Replay.Allowed, false)
	assert.Equal(t, "lookup", providerIDs(assert.Must(s.Lookup(ctx, scoped, "one@example.com", review.Paging{})).Events), "evt_1")
}
