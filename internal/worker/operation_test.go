package worker_test

import (
	"bytes"
	"net/http"
	"testing"

	"redrive/internal/inbox"
	"redrive/internal/testkit/servertest"
)

// stealLeases does to the matching routes' running events what a worker's death would.
func (r *rig) stealLeases(lines string) {
	r.t.Helper()
	r.exec(`update redrive.queue set lease_until = '2000-01-01' where ctid = any (array(
		select ctid from redrive.queue where lease is not null and line similar to '` + lines + `' for update skip locked))`)
	same(r.t, "taking over", r.inbox().Reap(r.t.Context()), nil)
}

func TestUnknownOutcomeHoldsItsOperation(t *testing.T) {
	for action, calls := range map[string]int{"replay": 2, "mark-done": 1} {
		t.Run(action, func(t *testing.T) {
			r := newRig(t, billingRoute("shop", byInvoice, `retry = ["10ms"]`))
			r.App.Answer(500, "")
			r.send(paid("evt_1", "in_1"))
			r.Reaches("evt_1", "failed")
			r.App.Answer(200, "")
			r.send(paid("evt_2", "in_1"))
			r.waits("evt_2", inbox.StatusHeldOperation)
			says(t, r.event("evt_2").Get("reason"), "evt_1")

			r.do("dismiss", "evt_1")
			r.do("replay", "evt_2")
			r.waits("evt_2", inbox.StatusHeldOperation)
			r.do("restore", "evt_1")
			says(t, r.Reaches("evt_1", "failed").Get("reason"), "500")

			r.do(action, "evt_1")
			r.attempted("evt_2", "already_applied")
			same(t, "calls", len(r.App.Calls()), calls)
			r.countsAreExact()
		})
	}
}

func TestSureFailureLeavesTheOperationToAnother(t *testing.T) {
	r := newRig(t, billingRoute("shop", byInvoice))
	r.App.Answer(422, "")
	r.send(paid("evt_1", "in_1"))
	r.Reaches("evt_1", "failed")
	r.App.Answer(200, "")
	r.send(paid("evt_2", "in_1"))
	r.attempted("evt_2", "applied")
	r.do("replay", "evt_1")
	r.attempted("evt_1", "failed", "already_applied")
	calls := r.App.Calls()
	same(t, "one key for one operation", calls[1].Header.Get("Idempotency-Key"), calls[0].Header.Get("Idempotency-Key"))
}

func TestLateWorkerCannotOverwriteANewerResult(t *testing.T) {
	r := newRig(t, billingRoute("shop", `side_effects = "idempotent"`, `retry = ["10ms"]`))
	release := make(chan struct{})
	r.App.AnswerWith(func(w http.ResponseWriter, call servertest.Call) {
		if call.Header.Get("Redrive-Attempt") == "1" {
			<-release
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	r.Accept("evt_1")
	servertest.Until(t, "the lease is taken over", func() bool {
		if len(r.App.Calls()) == 1 && r.value(`select count(*) from redrive.attempts`) == "0" {
			r.stealLeases("%")
		}
		return len(r.App.Calls()) == 2
	})
	r.attempted("evt_1", "unknown", "applied")
	close(release)
	r.Stop()
	same(t, "afterwards", r.value(`select state || attempts from redrive.event_states`), "done2")
	r.countsAreExact()
}

func TestForcedRunCarriesADerivedIdentity(t *testing.T) {
	r := newRig(t, billingRoute("shop", byInvoice))
	r.send(paid("evt_1", "in_1"))
	r.Reaches("evt_1", "done")
	same(t, "forcing", r.act("lead", "replay", "evt_1", true), http.StatusAccepted)
	r.attempted("evt_1", "applied", "applied")

	same(t, "a conflict", r.Deliver("billing", paid("evt_1", "in_2")).Status, http.StatusConflict)
	same(t, "replaying it plainly", r.act("lead", "replay", "evt_1", false), http.StatusConflict)
	same(t, "forcing it", r.act("lead", "replay", "evt_1", true), http.StatusAccepted)
	r.Reaches("evt_1", "done")
	r.send(paid("evt_2", "in_2"))
	r.attempted("evt_2", "already_applied")

	ids, keys := map[string]bool{}, map[string]bool{}
	for i, call := range r.App.Calls() {
		ids[r.called("id")[i]], keys[call.Header.Get("Idempotency-Key")] = true, true
	}
	same(t, "distinct ids and keys", []int{len(ids), len(keys)}, []int{3, 3})
	r.countsAreExact()
}

func TestReplayRoutesAfresh(t *testing.T) {
	r := newRig(t, billingRoute("shop", `types = ["invoice.paid"]`, `operation_key = "{data.object.order}"`),
		billingRoute("retired", `types = ["plan.created"]`))
	r.pause("retired", true)
	r.send(changed("evt_unrouted", "sub_1", "active", 0), paid("evt_keyless", "in_1"),
		servertest.StripeEvent("evt_stranded", "plan.created", `{"id":"plan_1"}`))
	says(t, r.Reaches("evt_keyless", "failed").Get("reason"), "data.object.order")
	for _, id := range []string{"evt_unrouted", "evt_keyless"} {
		same(t, "replaying "+id+" to no purpose", r.act("operator", "replay", id, false), http.StatusConflict)
	}

	r = r.restart(billingRoute("shop", byInvoice), billingRoute("rest"))
	r.pause("shop", false)
	for _, id := range []string{"evt_unrouted", "evt_keyless", "evt_stranded"} {
		r.do("replay", id)
		r.attempted(id, "applied")
	}
	same(t, "the key", r.event("evt_keyless").Get("operation_key").String(), "fulfil:in_1")
	r.countsAreExact()
}

func TestNewKeyDefinitionPausesTheRoute(t *testing.T) {
	byEvent := billingRoute("shop", `types = ["invoice.paid"]`, `operation_key = "ship:{event_id}"`)
	r := newRig(t, billingRoute("shop", byInvoice))
	r.send(paid("evt_1", "in_1"))
	r.Reaches("evt_1", "done")

	r = r.restart(byEvent)
	r.send(paid("evt_1", "in_1"), paid("evt_2", "in_1"))
	says(t, r.event("evt_2").Get("reason"), "paused")
	same(t, "the record", r.value(`select count(*) from redrive.audit where action = 'pause' and route = 'shop'`), "1")
	r.pause("shop", false)
	r.attempted("evt_2", "applied")

	for _, seenBefore := range []string{byEvent, billingRoute("shop", byInvoice)} {
		r = r.restart(seenBefore)
		same(t, "paused again", r.value(`select count(paused_at) from redrive.routes`), "0")
	}
}

func TestRequestReturnsToReviewIfItsRouteHasChanged(t *testing.T) {
	r := newRig(t, billingRoute("shop", `side_effects = "none"`))
	r.App.Answer(400, "")
	r.Accept("evt_1")
	r.Reaches("evt_1", "failed")
	r.pause("shop", true)
	r.do("replay", "evt_1")
	same(t, "a double click", r.act("operator", "replay", "evt_1", false), http.StatusConflict)

	r = r.restart(billingRoute("shop", `side_effects = "external"`))
	r.pause("shop", false)
	says(t, r.Reaches("evt_1", "failed").Get("reason"), "changed after the request")
	same(t, "calls", len(r.App.Calls()), 1)
	same(t, "the request's outcome", r.value(`select outcome from redrive.audit where action = 'outcome'`), "route_changed")
}

func TestSameKeyInAnotherAccountIsAnotherOperation(t *testing.T) {
	r := newRig(t, billingRoute("shop", byInvoice))
	for _, account := range []string{"acct_1", "acct_2"} {
		r.send(bytes.Replace(paid("evt_"+account, "in_1"), []byte(`{`), []byte(`{"account":"`+account+`",`), 1))
		r.attempted("evt_"+account, "applied")
	}
}

func TestDismissingAReplayLeavesADoneEventDone(t *testing.T) {
	r := newRig(t, billingRoute("shop"))
	r.Accept("evt_1")
	r.Reaches("evt_1", "done")
	r.pause("shop", true)
	r.do("replay", "evt_1")
	r.do("dismiss", "evt_1")
	same(t, "the state", r.event("evt_1").Get("state").String(), "done")
}
