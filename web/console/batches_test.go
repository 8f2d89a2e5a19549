package console_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"redrive/internal/testkit/servertest"
)

// calledSince lists the events that reached the application after its first n calls.
func (s *site) calledSince(n int) (ids []string) {
	for _, call := range s.App.Calls()[n:] {
		ids = append(ids, gjson.GetBytes(call.Body, "id").String())
	}
	return ids
}

func TestOnCallClearsACause(t *testing.T) {
	s := newSite(t)
	const failures = 14
	for i := range failures {
		s.failed(fmt.Sprint("evt_", i))
	}
	operator := s.as("operator")
	overview := operator.await("/", "14 affected, all stored").
		follow("Pause fulfilment").press("Pause route", "reason", "Bad deploy").shows("#health", "Paused")

	s.repair()
	preview := overview.press("Replay…").shows("h1", "Replay 14 events").shows("main", "Ships goods", "is paused").
		follow("Resume").press("Resume route", "reason", "Rolled back").shows("h1", "Replay 14 events").hides("is paused")
	batch := preview.press("Try 10 first", "reason", "Rolled back").path()

	trial := operator.await(batch, "Trial over: 10 succeeded, 0 failed")
	if calls := len(s.calledSince(failures)); calls != 10 {
		t.Fatalf("the trial made %d calls", calls)
	}
	trial.press("Replay the remaining 4")
	operator.await(batch, "all 14 succeeded").follow("See what is left").shows("main", "Nothing to review")
	if calls := s.calledSince(failures); len(calls) != failures || len(slices.Compact(slices.Sorted(slices.Values(calls)))) != failures {
		t.Errorf("want each event once, got %v", calls)
	}
	operator.get("/batches").shows("tbody", "Replay 14 events", "Finished")

	trail := s.as("auditor").get("/audit").hides("evt_3")
	trail.follow("replay, 14 events").shows("tbody", "evt_3")
}

func TestBatchRunsOnlyThePreviewedSetAndReportsSkips(t *testing.T) {
	s := newSite(t)
	s.failed("evt_1")
	changed, operator := s.failed("evt_2"), s.as("operator")
	preview := operator.get("/events?state=failed").press("Replay…").shows(".page-head", "Failed events")

	s.failed("evt_later")
	operator.post(changed+"/dismiss", "reason", "Refunded").is(http.StatusOK)
	s.repair()
	batch := preview.press("Replay 2 events", "reason", "Fixed").path()

	operator.await(batch, "Finished: 1 of 2 succeeded").shows("#items", "Why events were skipped", "changed").follow("Skipped").shows("#items", "evt_2").hides("evt_1")
	if calls := s.calledSince(3); !slices.Equal(calls, []string{"evt_1"}) {
		t.Errorf("the batch called %v", calls)
	}
}

func TestBatchKeepsAnObjectsOrder(t *testing.T) {
	s := newSite(t)
	want := []string{"evt_1", "evt_2", "evt_3"}
	for _, id := range want {
		s.send("billing", id, "charge.updated", `{"id":"ch_1","object":"charge"}`)
		s.Reaches("evt_1", "failed")
	}
	operator := s.as("operator")
	operator.await("/delays", "Held in order").shows("main", "Payments on-call", "evt_2")

	s.repair()
	operator.get("/batches/new").press("Preview batch", "list", "\uFEFFevt_3\r\nevt_1 \r\nevt_2\r\nevt_none\r\n").
		shows(".notice", "evt_none").press("Replay 3 events", "reason", "Fixed")
	s.Reaches("evt_3", "done")
	if calls := s.calledSince(1); !slices.Equal(calls, want) {
		t.Errorf("the ledger saw %v", calls)
	}
}

func TestTickedRowsAndNothingTicked(t *testing.T) {
	s := newSite(t)
	s.failed("evt_1")
	ticked, operator := strings.TrimPrefix(s.failed("evt_2"), "/events/"), s.as("operator")
	list := operator.get("/events")
	list.press("Dismiss…").is(http.StatusBadRequest).shows("[role=alert]", "No events were chosen")
	list.press("Dismiss…", "event", ticked).press("Dismiss 1 event", "reason", "A duplicate order")
	s.Reaches("evt_2", "dismissed")
	operator.get("/events?state=failed").lists("evt_1")
}

func TestUnknownOutcomesAreLeftOutUntilSettled(t *testing.T) {
	s := newSite(t)
	s.send("billing", "evt_refused", "invoice.created", `{"id":"in_evt_shipped","object":"invoice"}`)
	s.Reaches("evt_refused", "failed")
	s.App.Answer(http.StatusBadGateway, "")
	shipped := s.failed("evt_shipped")
	s.failed("evt_lost")
	s.repair()
	operator := s.as("operator")
	operator.get(shipped).shows("#standing", "Unknown").follow("Replay…").shows("main", "may already have taken effect")

	operator.get("/review").shows("#causes", "May have taken effect").press("Settle…").press("Mark these done").is(http.StatusBadRequest).shows("[role=alert]", "No events were chosen")
	operator.get("/review").press("Settle…").shows("h1", "may already have taken effect").shows(".list", "Unknown outcome", "Left out").
		shows("#left-out", "evt_shipped", "in_evt_lost").press("Mark these done", "list", "in_evt_shipped").hides("a second time").
		press("Mark 1 event done", "reason", "The warehouse has it")
	s.Reaches("evt_shipped", "done")
	operator.get("/review").press("Settle…").hides("a second time").press("Include the 1 unknown").shows(".notice.bad", "a second time").
		press("Replay 1 event", "reason", "The warehouse lacks it")
	s.Reaches("evt_lost", "done")
	if calls := s.calledSince(3); !slices.Equal(calls, []string{"evt_lost"}) {
		t.Errorf("the application saw %v", calls)
	}
}

func TestOnlyUnknownOutcomesAreListedToSettle(t *testing.T) {
	s := newSite(t)
	s.send("billing", "evt_history", "charge.updated", `{"id":"ch_1","object":"charge"}`)
	s.Reaches("evt_history", "failed")
	s.App.Answer(http.StatusBadGateway, "")
	s.failed("evt_lost")
	preview := s.as("operator").get("/events?state=failed").press("Refetch…").shows(".list", "Cannot be refetched")
	if listed := preview.Find("#left-out").Text(); listed != "evt_lost\tin_evt_lost" {
		t.Errorf("listed %q", listed)
	}
}

// tenOlderFailuresAndAShipment fail on two routes, which are then repaired.
func tenOlderFailuresAndAShipment(t *testing.T) *site {
	s := newSite(t)
	for i := range 10 {
		s.send("billing", fmt.Sprint("evt_", i), "charge.updated", fmt.Sprintf(`{"id":"ch_%d","object":"charge"}`, i))
		s.Reaches(fmt.Sprint("evt_", i), "failed")
	}
	s.failed("evt_shipment")
	s.repair()
	return s
}

func TestATrialTakesFromEveryRoute(t *testing.T) {
	s := tenOlderFailuresAndAShipment(t)
	operator := s.as("operator")
	batch := operator.get("/review").press("Replay all 11 failed").press("Try 10 first", "reason", "Fixed").path()
	operator.await(batch, "Trial over: 10 succeeded").hides("The trial ran nothing")
	s.Reaches("evt_shipment", "done")
}

func TestATrialSaysWhichRoutesItDidNotReach(t *testing.T) {
	s := tenOlderFailuresAndAShipment(t)
	operator := s.as("operator")
	operator.post("/routes/fulfilment/pause", "reason", "Not yet")
	batch := operator.get("/review").press("Replay all 11 failed").press("Try 10 first", "reason", "Fixed").path()
	operator.await(batch, "Trial over: 10 succeeded").shows("#progress", "The trial ran nothing on fulfilment.")
	operator.post("/routes/fulfilment/resume", "reason", "Now")

	cause := operator.await("/review", "1 failed").follow("422").path()
	s.Accept("evt_fine")
	operator.await(cause, "has been succeeding again since").hides("Route succeeding again")
}

func TestHaltResumeAndCancel(t *testing.T) {
	s := newSite(t)
	for i := range 12 {
		s.failed(fmt.Sprint("evt_", i))
	}
	s.repair()
	operator := s.as("operator")
	running := operator.get("/review").press("Replay all 12 failed").press("Replay 12 events", "reason", "Slowly", "rate", "0.01").shows("#progress", "Running")
	servertest.Until(t, "the first has run", func() bool { return len(s.calledSince(12)) > 0 })
	s.as("support").get(running.path()).shows("#halt-why", "events.replay")

	halted := running.press("Halt").shows("#progress", "Halted by the-operator")
	if halted.field("rate") != "0.01" || halted.field("reason") != "Slowly" {
		t.Errorf("resuming offers %q at %q", halted.field("reason"), halted.field("rate"))
	}
	running.press("Halt").is(http.StatusConflict).shows("[role=alert]", "halted")
	halted.press("the remaining").shows("#progress", "Running").press("Cancel the rest").shows("#progress", "Cancelled")
}
