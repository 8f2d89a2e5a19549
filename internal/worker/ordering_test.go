package worker_test

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"redrive/internal/inbox"
	"redrive/internal/testkit/providermock"
	"redrive/internal/testkit/servertest"
)

const objectStatus = "data.object.status"

func stripeAPI(t *testing.T, status string) (mock *providermock.Stripe, sourceKeys string) {
	mock = providermock.NewStripe(t)
	mock.SetObject("", fmt.Appendf(nil, `{"id":"sub_1","object":"subscription","status":%q}`, status))
	return mock, fmt.Sprintf("api_key = %q\napi_url = %q\n", mock.Key, mock.URL)
}

func fetchesOf(mock *providermock.Stripe) (n int) {
	for _, request := range mock.Requests() {
		if request.Path == "/v1/subscriptions/sub_1" {
			n++
		}
	}
	return n
}

func TestHistoryHoldsLaterEventsAndNoOtherObject(t *testing.T) {
	r := newRig(t, billingRoute("books", `ordering = "history"`, `concurrency = 2`))
	r.App.Answer(503, "")
	r.send(changed("evt_1", "sub_1", "incomplete", 10))
	r.Reaches("evt_1", "failed")
	r.App.Answer(200, "")
	r.send(changed("evt_3", "sub_1", "canceled", 30), changed("evt_2", "sub_1", "active", 20), changed("evt_other", "sub_2", "trialing", 0))
	r.Reaches("evt_other", "done")
	r.waits("evt_3", inbox.StatusHeldOrder)
	says(t, r.event("evt_3").Get("reason"), "evt_1")
	same(t, "refetching", r.act("operator", "refetch", "evt_1", false), http.StatusConflict)

	r.do("replay", "evt_1")
	r.Reaches("evt_3", "done")
	r.send(changed("evt_late", "sub_1", "paused", 15))
	r.Reaches("evt_late", "done")
	same(t, "the order", r.called(objectStatus), []string{"incomplete", "trialing", "incomplete", "active", "canceled", "paused"})
	same(t, "marked late", r.value(`select string_agg(event_id, ',') from redrive.attempts join redrive.events on id = event where late`), "evt_late")
	r.countsAreExact()
}

func TestDismissalAndChangedOrderingReleaseALane(t *testing.T) {
	history := billingRoute("books", `ordering = "history"`)
	r := newRig(t, billingRoute("books"))
	r.App.Answer(400, "")
	r.send(changed("evt_1", "sub_1", "a", 1), changed("evt_2", "sub_2", "a", 1))
	r.Reaches("evt_1", "failed")
	r.Reaches("evt_2", "failed")
	r.App.Answer(200, "")

	r = r.restart(history)
	r.send(changed("evt_3", "sub_1", "b", 2), changed("evt_4", "sub_2", "b", 2))
	r.waits("evt_3", inbox.StatusHeldOrder)
	r.waits("evt_4", inbox.StatusHeldOrder)
	r.do("dismiss", "evt_1")
	r.Reaches("evt_3", "done")
	r = r.restart(billingRoute("books"))
	r.Reaches("evt_4", "done")
	r.countsAreExact()
}

func TestReplaysOfOneObjectKeepTheirOrder(t *testing.T) {
	r := newRig(t, billingRoute("shop"))
	r.App.Answer(400, "")
	for _, i := range []int{3, 1, 2} {
		r.send(changed(fmt.Sprint("evt_", i), "sub_1", fmt.Sprint(i), i))
		r.Reaches(fmt.Sprint("evt_", i), "failed")
	}
	r.App.Answer(200, "")
	r.pause("shop", true)
	for _, id := range []string{"evt_3", "evt_1", "evt_2"} {
		r.do("replay", id)
	}
	r.pause("shop", false)
	r.Reaches("evt_3", "done")
	same(t, "the order", r.called(objectStatus)[3:], []string{"1", "2", "3"})
}

func TestLatestDropsOnlyWhatIsProvablyOlder(t *testing.T) {
	r := newRig(t, billingRoute("view", `ordering = "latest"`))
	for _, step := range []struct {
		id, outcome string
		second      int
	}{{"evt_new", "applied", 20}, {"evt_old", "superseded", 10}, {"evt_tie", "applied", 20}, {"evt_newer", "applied", 21}} {
		r.send(changed(step.id, "sub_1", "active", step.second))
		r.attempted(step.id, step.outcome)
	}
	r.do("replay", "evt_old")
	r.attempted("evt_old", "superseded", "superseded")
}

func TestLatestRefetchesATie(t *testing.T) {
	_, api := stripeAPI(t, "canceled")
	r := newRig(t, api, billingRoute("view", `ordering = "latest"`))
	for i, second := range []int{20, 20, 25} { // the last is newer, but older than the fetch
		r.send(changed(fmt.Sprint("evt_", i), "sub_1", "active", second))
		r.Reaches(fmt.Sprint("evt_", i), "done")
	}
	same(t, "applied", r.called(objectStatus), []string{"active", "canceled", "canceled"})
	says(t, r.event("evt_1"), "canceled")

	r.do("refetch", "evt_0")
	r.attempted("evt_0", "applied", "applied")
	same(t, "a fresh sync has an id of its own", r.called("id")[3] != "evt_0", true)
}

func TestLatestRefetchesAfterAnUnknownOutcome(t *testing.T) {
	_, api := stripeAPI(t, "canceled")
	r := newRig(t, api, billingRoute("view", `ordering = "latest"`))
	r.App.Answer(500, "")
	r.send(changed("evt_new", "sub_1", "canceled", 20))
	r.Reaches("evt_new", "failed")
	r.App.Answer(200, "")
	r.send(changed("evt_old", "sub_1", "active", 10))
	r.Reaches("evt_old", "done")
	same(t, "applied", r.called(objectStatus), []string{"canceled", "canceled"})
}

func TestWaitingForTheProviderSpendsNoRetryAndSharesAFetch(t *testing.T) {
	mock, api := stripeAPI(t, "active")
	mock.RefuseOverlaps(true)
	mock.SetLatency(20 * time.Millisecond)
	mock.SetThrottled(true)
	r := newRig(t, api, billingRoute("access", `ordering = "current_state"`))
	for i := range 5 {
		r.send(changed(fmt.Sprint("evt_", i), "sub_1", "stale", 10-i))
	}
	r.waits("evt_4", inbox.StatusProvider)
	says(t, r.event("evt_4").Get("reason"), "limiting requests")
	r.pause("access", true)
	servertest.Until(t, "nothing runs", func() bool { return r.value(`select count(lease) from redrive.queue`) == "0" })
	same(t, "calls meanwhile", len(r.App.Calls()), 0)

	mock.SetThrottled(false)
	before := fetchesOf(mock)
	r.pause("access", false)
	for i := range 5 {
		r.attempted(fmt.Sprint("evt_", i), "applied")
	}
	same(t, "applied", r.called(objectStatus), []string{"active", "active", "active", "active", "active"})
	same(t, "fetches", fetchesOf(mock)-before, 1)

	mock.SetObject("", []byte(`{"id":"sub_1","object":"subscription","status":"canceled"}`))
	r.send(changed("evt_next", "sub_1", "stale", 0))
	r.Reaches("evt_next", "done")
	same(t, "a later event gets its own fetch", r.called(objectStatus)[5], "canceled")
	r.countsAreExact()
}

func TestMissingObjectGoesToReviewAndATombstoneIsPassedOn(t *testing.T) {
	mock, api := stripeAPI(t, "active")
	mock.SetObject("", []byte(`{"id":"cus_1","object":"customer","deleted":true}`))
	r := newRig(t, api, billingRoute("access", `ordering = "current_state"`, `retry = ["10ms"]`))
	r.send(changed("evt_missing", "sub_404", "active", 0), servertest.StripeEvent("evt_deleted", "customer.updated", `{"id":"cus_1","object":"customer"}`))
	says(t, r.Reaches("evt_missing", "failed").Get("reason"), "404")
	r.Reaches("evt_deleted", "done")
	same(t, "calls", r.called("data.object.deleted"), []string{"true"})
}

func TestRetryOfARefetchFetchesAgain(t *testing.T) {
	mock, api := stripeAPI(t, "past_due")
	r := newRig(t, api, billingRoute("shop", `retry = ["10ms"]`))
	r.App.AnswerWith(func(w http.ResponseWriter, call servertest.Call) {
		if bytes.Contains(call.Body, []byte("past_due")) {
			mock.SetObject("", []byte(`{"id":"sub_1","object":"subscription","status":"active"}`))
		}
		if !bytes.Contains(call.Body, []byte("active")) {
			w.WriteHeader(http.StatusConflict)
		}
	})
	r.send(changed("evt_1", "sub_1", "stale", 0))
	r.Reaches("evt_1", "failed")
	r.do("refetch", "evt_1")
	r.Reaches("evt_1", "done")
	same(t, "applied", r.called(objectStatus), []string{"stale", "stale", "past_due", "active"})
	calls := r.App.Calls()
	same(t, "each state has its own key", calls[2].Header.Get("Idempotency-Key") != calls[3].Header.Get("Idempotency-Key"), true)
	r.do("refetch", "evt_1")
	r.attempted("evt_1", "failed", "failed", "failed", "applied", "already_applied")
}

func TestLaterReplayWaitsForTheRetryOfAnEarlierOne(t *testing.T) {
	r := newRig(t, billingRoute("shop", `retry = ["1h"]`))
	r.App.Answer(400, "")
	r.send(changed("evt_1", "sub_1", "1", 1), changed("evt_2", "sub_1", "2", 2))
	r.attempted("evt_1", "failed")
	r.attempted("evt_2", "failed")
	r.do("replay", "evt_1")
	r.attempted("evt_1", "failed", "failed")
	r.do("replay", "evt_2")
	r.waits("evt_2", inbox.StatusHeldOrder)
	r.App.Answer(200, "")
	r.do("replay", "evt_1")
	r.Reaches("evt_2", "done")
	same(t, "the order", r.called(objectStatus)[2:], []string{"1", "1", "2"})
}
