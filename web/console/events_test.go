package console_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"redrive/internal/testkit/servertest"
)

func TestSupportSeesOperatorReplaysAuditorFindsIt(t *testing.T) {
	s := newSite(t)
	event := s.failed("evt_1")

	support := s.as("support")
	support.get("/events?state=failed").follow("evt_1").
		shows("#standing", "Failed", "422", "Payments on-call").shows("#replay-why", "events.replay").hides(handlerWords, customerEmail)
	support.post(event+"/replay", "reason", "Not mine to do").is(http.StatusForbidden).shows("main", "events.replay")

	s.repair()
	operator := s.as("operator")
	operator.get(event).shows("#timeline", handlerWords).hides(customerEmail).
		follow("Replay…").shows(".notice", "can act on the outside world", "Ships goods").
		press("Replay event", "reason", "Warehouse is back").is(http.StatusOK).shows("[role=status]", "audit trail")
	operator.await(event, "accepted by the application").shows("#timeline", "Warehouse is back")

	auditor := s.as("auditor")
	trail := auditor.await("/audit?action=replay", "Applied").shows(".verdict", "intact").
		shows("tr:contains('the-operator')", "evt_1", "Warehouse is back", "External", "Applied").shows("tr:contains('the-support')", "Denied")
	trail.press("Filter", "denied", "true").hides("Warehouse is back")
	if export := trail.press("Export CSV"); !strings.Contains(export.body, "Warehouse is back") || !strings.HasPrefix(export.header.Get("Content-Disposition"), "attachment") {
		t.Errorf("the export is %v: %s", export.header, export.body)
	}
	trail.follow("Who could replay").shows("main", "the-operator").hides("the-support")
}

func TestListPutsFailuresFirstAndPagesThroughAll(t *testing.T) {
	s := newSite(t)
	s.failed("evt_1")
	s.repair()
	for _, id := range []string{"evt_2", "evt_3"} {
		s.Accept(id)
		s.Reaches(id, "done")
	}
	viewer := s.as("support")
	viewer.get("/events?limit=2").lists("evt_1 evt_3").follow("Next page").lists("evt_2").follow("First page").lists("evt_1 evt_3")
	viewer.get("/events").follow("Done").lists("evt_3 evt_2").press("Filter", "q", " in_evt_2 ").lists("evt_2")
	viewer.get("/events?route=ledger").shows("main", "No event matches")
	viewer.get("/events?state=broken&q=evt_1").is(http.StatusBadRequest).shows("[role=alert]", "state must be")
	viewer.get("/events?from=yesterday").is(http.StatusBadRequest).shows("[role=alert]", "2026-03-14").
		shows("main", "Nothing was searched").hides("No event matches")
}

func TestListCountsWhatIsNewInsteadOfMoving(t *testing.T) {
	s := newSite(t)
	s.failed("evt_1")
	viewer := s.as("support")
	list := viewer.get("/events?state=failed")
	news := strings.TrimPrefix(list.Find("main").AttrOr("data-news", ""), prefix)
	if list.Find("main [data-live]").Length() > 0 || viewer.get(news).body != "" {
		t.Fatal("an unchanged list must neither update itself nor have news")
	}
	s.failed("evt_2")
	s.failed("evt_3")
	if got := viewer.get(news).body; got != "2 new" {
		t.Errorf("the news is %q", got)
	}
}

func TestRefusedFormKeepsWhatWasTyped(t *testing.T) {
	s := newSite(t)
	event, operator := s.failed("evt_1"), s.as("operator")
	operator.get(event+"/replay").press("Replay event", "reason", "  ").is(http.StatusBadRequest).shows("[role=alert]", "reason")

	long := strings.Repeat("word ", 1000)
	for name, refused := range map[string]*page{
		"reason": operator.get(event+"/dismiss").press("Dismiss event", "reason", long),
		"text":   operator.get(event).press("Add note", "text", long),
		"ticket": operator.get(event+"/escalate").press("Escalate", "ticket", long),
		"zone":   operator.get("/me").press("Save", "zone", long),
		"rate":   operator.post("/batches", "action", "replay", "state", "failed").press("Replay 1 event", "reason", long, "rate", "fast"),
	} {
		kept := strings.Replace(name, "rate", "reason", 1)
		if refused.is(http.StatusBadRequest).words("[role=alert]") == "" || refused.field(kept) != long {
			t.Errorf("a bad %s came back as %q, with %q", name, refused.field(kept), refused.words("[role=alert]"))
		}
		if _, live := refused.Find("main").Attr("data-every"); live {
			t.Errorf("a live update could wipe the %s", name)
		}
	}
}

func TestStaleConfirmationDoesNothing(t *testing.T) {
	s := newSite(t)
	event, operator := s.failed("evt_1"), s.as("operator")
	stale := operator.get(event + "/replay")
	operator.get(event).follow("Dismiss…").press("Dismiss event", "reason", "Not needed").shows("#standing", "Dismissed").
		follow("Restore…").press("Restore event", "reason", "Needed after all").shows("#standing", "Failed")
	stale.press("Replay event", "reason", "Too late").is(http.StatusConflict).shows("[role=alert]", "changed")
	if calls := len(s.App.Calls()); calls != 1 {
		t.Errorf("the application was called %d times", calls)
	}
}

func TestRevealIsPlainTextAndNeverCached(t *testing.T) {
	s := newSite(t)
	s.send("billing", "evt_1", "invoice.paid", `{"id":"in_1","description":"<b>bold</b>"}`)
	revealed := s.as("admin").get(s.pageOf("evt_1", "failed")).hides("bold").follow("Reveal…").press("Reveal payload", "reason", "Dispute")
	if !strings.Contains(revealed.body, "<b>bold</b>") {
		t.Errorf("revealed %q", revealed.body)
	}
	for name, want := range map[string]string{"Content-Type": "text/plain", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"} {
		if got := revealed.header.Get(name); !strings.HasPrefix(got, want) {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestConflictStandsBesideItsOriginal(t *testing.T) {
	s := newSite(t)
	s.failed("evt_1")
	s.Deliver("billing", servertest.StripeEvent("evt_1", "invoice.voided", `{"id":"in_other","object":"invoice","amount_due":12345678901234567890}`))
	s.as("operator").get("/events?state=conflict").follow("evt_1").
		shows(".pair", "in_evt_1", "in_other", "12345678901234567890").shows("#force-why", "events.force")
}

func TestOneZoneForDisplayFilterAndBatch(t *testing.T) {
	s := newSite(t)
	s.failed("evt_1")
	received := s.Reaches("evt_1", "failed").Get("received_at").Time()
	operator, colleague := s.as("operator"), s.as("support")

	// These zones are 25 hours apart, so whatever the time, at least one has another day than UTC.
	for _, name := range []string{"Pacific/Kiritimati", "Pacific/Pago_Pago"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		local, label := received.In(zone), strings.ReplaceAll(name, "_", " ")
		list := operator.get("/me?return_to=/events").press("Save", "zone", " "+strings.ToLower(name)).
			shows("th", label).shows("nav", label).shows("td time", local.Format("2 Jan 15:04:05"))

		day, next := local.Format(time.DateOnly), local.AddDate(0, 0, 1).Format(time.DateOnly)
		list.press("Filter", "from", next).lists("")
		list.press("Filter", "to", day+"T00:00").lists("")
		filtered := list.press("Filter", "from", day, "to", day).lists("evt_1")
		if got := filtered.field("from"); got != day+"T00:00" {
			t.Errorf("the filter shows %q", got)
		}
		filtered.press("Replay…").shows("h1", "Replay 1 event").shows(".page-head", "00:00").shows("main", label)
		colleague.get("/events?" + filtered.url.RawQuery).lists("evt_1")
	}
}
