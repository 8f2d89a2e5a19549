package review_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"redrive/internal/audit"
	"redrive/internal/config"
	"redrive/internal/fault"
	"redrive/internal/inbox"
	"redrive/internal/provider"
	"redrive/internal/review"
	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/servertest"
	"redrive/internal/worker"
)

func TestEventShowsEachRoleItsPart(t *testing.T) {
	s := newScene(t)
	id := s.receive("billing", "evt_1", "invoice.paid", "in_1")
	s.work("ledger", refused)

	d := s.detail(s.support, id)
	conceals(t, d, "BookingError", "buyer-of", "Hidden Name")
	mentions(t, string(d.Document), `"status":"paid"`, `"customer_name":"[hidden]"`)
	assert.Equal(t, "cause", d.Attempts[0].Cause, refused.Cause)
	assert.Equal(t, "replay", d.Actions.Replay, review.Availability{Missing: config.EventsReplay})
	assert.Equal(t, "note", d.Actions.Note.Allowed, true)
	assert.Equal(t, "expiry while unresolved", d.ExpiresAt, nil)

	d = s.detail(s.operator, id)
	conceals(t, d, "buyer-of", "Hidden Name")
	assert.Equal(t, "diagnostic", d.Attempts[0].Diagnostic, refused.Diagnostic)
	assert.Equal(t, "replay", d.Actions.Replay, review.Availability{Allowed: true})
	assert.Equal(t, "force", d.Actions.Force.Missing, config.EventsForce)
	mentions(t, d.Actions.Refetch.Impossible, "Every transition counts")
	assert.Equal(t, "advice where history matters", d.Advice.Action, audit.Replay)
	assert.Equal(t, "happened", d.Operation.Happened, inbox.EffectNo)

	assert.Equal(t, "an unknown id", faultOf(s.Event(t.Context(), s.operator, id+1)), fault.NotFound)
}

func TestPayloadThatCannotBeShown(t *testing.T) {
	s := newScene(t)
	id := s.receive("shop", "evt_1", "charge.failed", "ch_1")
	s.work("orders", accepted)
	d := s.detail(s.operator, id)
	assert.Equal(t, "kept for", d.ExpiresAt.Sub(*d.SettledAt), 30*24*time.Hour)

	s.sql(`update redrive.payloads set sealed = sealed || 'x'`)
	mentions(t, s.detail(s.operator, id).Missing, "does not open")
	s.sql(`delete from redrive.payloads`)
	d = s.detail(s.operator, id)
	mentions(t, d.Missing, "gone")
	assert.Equal(t, "can be run or revealed", d.Actions.Replay.Impossible == "" || d.Actions.Reveal.Impossible == "", false)

	d = s.detail(s.operator, s.accept(inbox.Arrival{Source: s.cfg.Sources["shop"], Message: jsonMessage("Hidden Name {"), Origin: inbox.FromWebhook}))
	mentions(t, d.Missing, "cannot be read")
	conceals(t, d, "Hidden Name")
}

func TestHasTheOperationHappened(t *testing.T) {
	s := newScene(t)
	first := s.receive("billing", "evt_1", "checkout.session.completed", "cs_1")
	s.work("fulfilment", timedOut)
	second := s.receive("billing", "evt_2", "checkout.session.completed", "cs_1")
	s.work("fulfilment", accepted)

	d := s.detail(s.operator, first)
	assert.Equal(t, "after a timeout", d.Operation.Happened, inbox.EffectUnknown)
	assert.Equal(t, "advice", d.Advice.Action, "")
	mentions(t, d.Advice.Why.String(), "Find out")
	d = s.detail(s.operator, second)
	assert.Equal(t, "for the event that waits", fmt.Sprint(d.Operation.Happened, " ", d.Operation.By.EventID), "unknown evt_1")

	s.command(audit.MarkDone, "billing", first)
	s.work("fulfilment", accepted)
	mentions(t, s.detail(s.operator, first).Operation.Explanation.String(), "marked")
	d = s.detail(s.operator, second)
	assert.Equal(t, "once it is settled", fmt.Sprint(d.Operation.Happened, " ", d.Operation.By.EventID, " ", d.Attempts[0].Related.EventID), "yes evt_1 evt_1")
}

func TestAdviceIsRefetchOnceANewerEventExists(t *testing.T) {
	s := newScene(t)
	old := s.receive("billing", "evt_old", "customer.subscription.created", "sub_1")
	oldAtShop := s.receive("shop", "evt_old", "customer.subscription.created", "sub_1")
	s.work("entitlements", refused)
	s.work("orders", refused)
	assert.Equal(t, "advice for the newest event", s.detail(s.operator, old).Advice.Action, audit.Replay)

	s.receive("billing", "evt_new", "customer.subscription.updated", "sub_1")
	s.work("entitlements", accepted)
	d := s.detail(s.operator, old)
	assert.Equal(t, "advice", d.Advice.Action, audit.Refetch)
	assert.Equal(t, "same object", providerIDs(d.SameObject), "evt_new")
	mentions(t, d.Advice.Why.Format(func(time.Time) string { return "TIME" }), "A newer event for this subscription was applied at TIME (evt_new).")
	assert.Equal(t, "another source's newer event", s.detail(s.operator, oldAtShop).Advice.Newer, nil)

	s.receive("shop", "evt_new", "customer.subscription.updated", "sub_1")
	d = s.detail(s.operator, oldAtShop)
	assert.Equal(t, "advice without an API key", d.Advice.Action, audit.Replay)
	mentions(t, d.Advice.Why.String(), "older snapshot")
}

func TestTimelineTellsOneStory(t *testing.T) {
	s := newScene(t)
	s.workerIsLive()
	id := s.receive("billing", "evt_1", "customer.subscription.updated", "sub_1")
	s.work("entitlements", refused)
	s.receive("billing", "evt_1", "customer.subscription.updated", "sub_1")
	assert.Must(s.Escalate(t.Context(), s.support, id, review.EscalateRequest{Ticket: "https://help.example.com/1"}))
	assert.Equal(t, "replay by support", faultOf(s.Act(t.Context(), s.support, id, audit.Replay, review.ActionRequest{Reason: "please"})), fault.Forbidden)
	s.command(audit.Refetch, "billing", id)
	mentions(t, s.detail(s.support, id).Reason, "refetch that the-operator asked for")

	claims := s.turn("entitlements", nil, 1)
	running := s.detail(s.support, id).Attempts[1]
	assert.Equal(t, "the running attempt", fmt.Sprint(running.Number, running.Running, " ", running.Trigger), "2 true refetch")
	s.turn("entitlements", []inbox.Result{{
		Claim: claims[0], Outcome: inbox.OutcomeApplied, FetchedAt: time.Now(),
		Changes: []byte(`[{"path":"data.object.status","before":"paid","after":"canceled"}]`),
	}}, 0)

	d := s.detail(s.support, id)
	var story []string
	for _, m := range d.Timeline {
		story = append(story, m.Title)
	}
	assert.Equal(t, "timeline", strings.Join(story, "\n"), `Received and stored
Attempt 1 (delivery): failed
Delivered again; the repeat started no work
the-support escalated it: a customer is waiting
the-support was not allowed to replay it, which needs events.replay
the-operator asked for a refetch
Attempt 2 (refetch): accepted by the application
The refetch by the-operator ended: accepted by the application`)
	assert.Equal(t, "ticket", d.Timeline[3].Link, "https://help.example.com/1")
	assert.Equal(t, "what differed", d.Timeline[6].Attempt.Changes[0].After, "canceled")
}

func TestReadsFollowARealWorker(t *testing.T) {
	url := pgtest.URL(t)
	s := sceneOn(t, pgtest.Open(t, url), strings.Replace(sceneConfig, `url = "http://127.0.0.1:9/order"`, `function = "public.take"`, 1))
	s.sql(`create function public.take(event jsonb) returns void language plpgsql as $$ begin
		if event->>'type' = 'charge.failed' then raise exception 'NoStock for %', event#>>'{payload,data,object,customer_name}'; end if;
	end $$`)
	done, failed := s.receive("shop", "evt_1", "charge.succeeded", "ch_1"), s.receive("shop", "evt_2", "charge.failed", "ch_2")

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- worker.New(s.inbox, s.pool, s.cfg, url).Run(ctx) }()
	defer func() { stop(); s.ok(<-stopped) }()
	servertest.Until(t, "the worker has finished", func() bool { return assert.Must(s.Delays(ctx, s.support)).Pending == 0 })
	assert.Equal(t, "reason", s.detail(s.support, done).Reason, "Applied and committed by its SQL function.")
	mentions(t, fmt.Sprint(s.detail(s.support, done).Timeline), "Attempt 1 (delivery): applied and committed by its SQL function")
	renamed := sceneOn(t, s.pool, strings.Replace(sceneConfig, `name = "orders"`, `name = "sales"`, 1))
	assert.Equal(t, "reason once the route is gone", renamed.detail(renamed.support, done).Reason, "Its handler reported success.")
	conceals(t, s.detail(s.support, failed), "NoStock")
	d := s.detail(s.operator, failed)
	mentions(t, d.Reason+d.Attempts[0].Diagnostic, "P0001", "NoStock")
	conceals(t, d, "Hidden Name")
}

func TestRelatedEvents(t *testing.T) {
	s := newScene(t)
	original := s.receiveFor("billing", "evt_1", "invoice.paid", "in_1", "one@example.com")
	conflict := s.receiveFor("billing", "evt_1", "invoice.paid", "in_2", "two@example.com")
	s.receiveFor("shop", "evt_order", "charge.succeeded", "ch_1", "ONE@example.com")
	child := s.accept(inbox.Arrival{
		Source: s.cfg.Sources[config.Outbox], Origin: inbox.FromOutbox, Parent: original,
		Message: provider.BuiltinMessage("ship_1", "ship", time.Now(), []byte(`{"parcels":1}`)),
	})

	d := s.detail(s.support, original)
	assert.Equal(t, "conflicts, children, same customer", providerIDs(d.Conflicts)+", "+providerIDs(d.Children)+", "+providerIDs(d.SameCustomer), "evt_1, ship_1, evt_order")
	assert.Equal(t, "parent", s.detail(s.support, child).Parent.ID, original)
	assert.Equal(t, "same customer without events.lookup", len(s.detail(s.as("auditor"), original).SameCustomer), 0)
	conceals(t, s.detail(s.as("support", "billing"), original), "evt_order", "ship_1")
	conceals(t, s.detail(s.as("support", config.Outbox), child), "evt_1")

	d = s.detail(s.support, conflict)
	assert.Equal(t, "original", d.Comparison.Original.ID, original)
	mentions(t, string(d.Comparison.Document)+fmt.Sprint(d.Comparison.Changes), `"in_1"`, "data.object.id", "data.object.customer_email")
	conceals(t, *d.Comparison, "example.com")
}

func TestAConflictKnowsTheOperationThatItAsksFor(t *testing.T) {
	s := newScene(t)
	s.receive("billing", "evt_1", "checkout.session.completed", "cs_1")
	s.receive("billing", "evt_2", "checkout.session.completed", "cs_2")
	conflict := s.receive("billing", "evt_1", "checkout.session.completed", "cs_2")
	s.work("fulfilment", accepted)

	found := assert.Must(s.Events(t.Context(), s.support, review.Filter{Query: "fulfil:cs_2"}, review.Paging{}))
	assert.Equal(t, "a search for the key", providerIDs(found.Events), "evt_1 evt_2")
	listed := assert.Must(s.PreviewBatch(t.Context(), s.operator, review.BatchRequest{
		Action: audit.Dismiss, Filter: review.Filter{State: inbox.Conflict}, List: "fulfil:cs_2",
	}))
	assert.Equal(t, "a pasted key", listed.Total, 1)

	// Whoever is about to force it has to know that the goods have gone out.
	operation := s.detail(s.support, conflict).Operation
	assert.Equal(t, "whether it happened", operation.Happened, inbox.EffectYes)
	mentions(t, operation.Explanation.Format(time.Time.String), "evt_2 applied it")
}

func TestAnAddressFindsEventsThatNameItsCustomerOnlyByID(t *testing.T) {
	s := newScene(t)
	receive := func(id, fields string) {
		body := fmt.Sprintf(`{"id":%q,"type":"charge.succeeded","livemode":true,"data":{"object":{"id":"ch_%[1]s","object":"charge",%s}}}`, id, fields)
		s.accept(inbox.Arrival{Source: s.cfg.Sources["billing"], Message: jsonMessage(body), Origin: inbox.FromWebhook})
	}
	receive("evt_before", `"customer":"cus_1"`)
	receive("evt_both", `"receipt_email":"one@example.com","customer":"cus_1"`)
	receive("evt_after", `"customer":"cus_1"`)
	receive("evt_other", `"receipt_email":"two@example.com","customer":"cus_2"`)

	var pages []string
	for page := (review.Paging{Limit: 1}); ; {
		found := assert.Must(s.Lookup(t.Context(), s.support, "one@example.com", page))
		if pages = append(pages, providerIDs(found.Events)); found.NextCursor == nil {
			break
		}
		page.Cursor = *found.NextCursor
	}
	assert.Equal(t, "pages", fmt.Sprint(pages), "[evt_after evt_both evt_before]")
}

func TestLookup(t *testing.T) {
	s := newScene(t)
	s.workerIsLive()
	look := func(value string, page review.Paging) review.LookupResult {
		return assert.Must(s.Lookup(t.Context(), s.support, value, page))
	}
	assert.Equal(t, "before any event", look("one@example.com", review.Paging{}).Verdict.Headline.String(), "Nothing found")

	late := s.receiveFor("billing", "evt_late", "charge.succeeded", "ch_1", "one@example.com")
	s.work("receipts", unreachable)
	for _, id := range []string{"a", "b", "c"} {
		s.receiveFor("billing", "evt_"+id, "checkout.session.completed", "cs_"+id, "one@example.com")
	}
	s.receiveFor("billing", "evt_other", "checkout.session.completed", "cs_d", "two@example.com")
	s.work("fulfilment", accepted)

	found := look(" One@Example.com\n", review.Paging{Limit: 2})
	assert.Equal(t, "first page", providerIDs(found.Events), "evt_c evt_b")
	assert.Equal(t, "focus, though on a later page", found.Focus.ID, late)
	mentions(t, found.Verdict.Headline.String()+found.Verdict.Detail.String(), "1 event is still waiting", "connection was refused", "next try", "Payments on-call")
	conceals(t, found, "example.com")
	found = look("one@example.com", review.Paging{Limit: 2, Cursor: *found.NextCursor})
	assert.Equal(t, "last page", fmt.Sprint(providerIDs(found.Events), " ", found.NextCursor), "evt_a evt_late <nil>")

	for _, value := range []string{"two@example.com", "evt_other", "cs_d", "fulfil:cs_d"} {
		found = look(value, review.Paging{})
		assert.Equal(t, value, providerIDs(found.Events)+": "+found.Verdict.Headline.String(), "evt_other: Nothing is late")
	}
	assert.Equal(t, "no value", faultOf(s.Lookup(t.Context(), s.support, " ", review.Paging{})), fault.Invalid)
	assert.Equal(t, "by an auditor", faultOf(s.Lookup(t.Context(), s.as("auditor"), "one@example.com", review.Paging{})), fault.Forbidden)

	trail := assert.Must(s.trail.List(t.Context(), s.pool, audit.Filter{Action: audit.Lookup}, 0, 50)).Entries
	assert.Equal(t, "records, and whether the last was allowed", fmt.Sprint(len(trail), trail[0].Allowed), "8 false")
	conceals(t, trail, "xample.com", "cs_d", "evt_other")
}
