package worker_test

import (
	"net/http"
	"testing"

	"redrive/internal/inbox"
)

const subscriptionChanges = `types = ["customer.subscription.updated"]`

// unknown leaves an event in review as "may have taken effect".
func (r *rig) unknown(eventID string, body []byte) {
	r.t.Helper()
	r.App.Answer(http.StatusBadGateway, "")
	r.send(body)
	r.attempted(eventID, "unknown")
	r.App.Answer(http.StatusOK, "")
}

func TestReplayDoesNotWaitForAnOlderEventThatWaitsForIt(t *testing.T) {
	r := newRig(t, billingRoute("books", `ordering = "history"`, subscriptionChanges, `operation_key = "op:{object_id}"`))
	r.unknown("evt_2", changed("evt_2", "sub_1", "active", 20))
	r.send(changed("evt_1", "sub_1", "active", 10))
	r.waits("evt_1", inbox.StatusHeldOperation)
	r.do("replay", "evt_2")
	r.attempted("evt_2", "unknown", "applied")
	r.attempted("evt_1", "already_applied")
}

func TestSupersededReplayReleasesItsOperationWithoutRecordingIt(t *testing.T) {
	r := newRig(t, billingRoute("view", `ordering = "latest"`, subscriptionChanges, `operation_key = "{object_id}:{data.object.status}"`))
	r.unknown("evt_1", changed("evt_1", "sub_1", "active", 10))
	r.send(changed("evt_2", "sub_1", "past_due", 20))
	r.Reaches("evt_2", "done")
	r.send(changed("evt_3", "sub_1", "active", 30))
	r.waits("evt_3", inbox.StatusHeldOperation)
	r.do("replay", "evt_1")
	r.attempted("evt_1", "unknown", "superseded")
	r.attempted("evt_3", "applied")
}

func TestOlderEventDoesNotOverwriteOneThatMayHaveBeenApplied(t *testing.T) {
	r := newRig(t, billingRoute("view", `ordering = "latest"`))
	r.unknown("evt_2", changed("evt_2", "sub_1", "canceled", 20))
	r.send(changed("evt_1", "sub_1", "active", 10))
	r.attempted("evt_1", "superseded")
	r.do("replay", "evt_2")
	r.attempted("evt_2", "unknown", "applied")
}

func TestRouteDeclaredExternalDoesNotRetryAnEarlierUnknown(t *testing.T) {
	r := newRig(t, billingRoute("shop", `side_effects = "idempotent"`, `retry = ["1h"]`))
	r.unknown("evt_1", paid("evt_1", "in_1"))
	r.unknown("evt_2", paid("evt_2", "in_2"))
	r.App.Answer(http.StatusBadGateway, "")
	r.do("replay", "evt_2")
	r.attempted("evt_2", "unknown", "unknown")

	r = r.restart(billingRoute("shop", `retry = ["1h"]`))
	r.exec(`update redrive.queue set due_at = now()`)
	r.Reaches("evt_1", "failed")
	r.Reaches("evt_2", "failed")
	same(t, "calls", len(r.App.Calls()), 3)
	same(t, "how the replay ended", r.API("auditor", http.MethodGet, "/audit?action=outcome", "").
		Get("records.0.[outcome,external_side_effects]").Raw, `["unknown",true]`)
}

func TestForceWaitsForAnotherEventsUnknownOutcome(t *testing.T) {
	r := newRig(t, billingRoute("shop", byInvoice))
	r.unknown("evt_1", paid("evt_1", "in_1"))
	r.send(paid("evt_2", "in_1"))
	r.waits("evt_2", inbox.StatusHeldOperation)
	same(t, "forcing", r.act("lead", "replay", "evt_2", true), http.StatusAccepted)
	r.waits("evt_2", inbox.StatusHeldOperation)
	r.do("mark-done", "evt_1")
	r.attempted("evt_2", "applied")
}
