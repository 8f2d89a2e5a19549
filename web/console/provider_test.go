package console_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/tidwall/sjson"

	"redrive/internal/testkit/servertest"
)

func TestRefetchIsRecommendedAndShowsWhatDiffered(t *testing.T) {
	s := newSite(t)
	const now = `{"id":"in_1","object":"invoice","status":"void"}`
	s.send("billing", "evt_old", "invoice.updated", `{"id":"in_1","object":"invoice","status":"open"}`)
	event, operator := s.pageOf("evt_old", "failed"), s.as("operator")
	s.repair()
	s.send("billing", "evt_new", "invoice.updated", now)
	s.Reaches("evt_new", "done")
	s.stripe.SetObject("", []byte(now))

	s.stripe.SetDown(true)
	operator.get(event+"/replay").shows("main", "A newer event", "Recommended: refetch").
		follow("Refetch instead").press("Refetch event", "reason", "The snapshot is stale")
	s.as("support").await("/delays", "Waiting for the provider").shows("main", "evt_old", "Payments on-call")
	waiting := operator.await("/review", "1 waiting for the provider")
	if urged := waiting.words("#causes li button") + waiting.follow("provider").words("#actions .primary"); urged != "" {
		t.Errorf("a cause that waits for the provider urges %q", urged)
	}
	s.stripe.SetDown(false)
	operator.await(event, "differed from the current state").shows("#timeline table", "data.object.status", "open", "void")
}

func TestForceRunsADoneEventAgain(t *testing.T) {
	s := newSite(t)
	s.repair()
	s.Accept("evt_1")
	event, admin := s.pageOf("evt_1", "done"), s.as("admin")
	admin.get(event).shows("#standing", "Yes").follow("Force…").shows("main", "does the operation again").press("Force event", "reason", "Parcel lost")
	servertest.Until(t, "the application is called again", func() bool { return len(s.App.Calls()) == 2 })
	admin.await(event, "forced replay")
}

func TestGoingFurtherBackIsCountedFirst(t *testing.T) {
	s := newSite(t)
	s.repair()
	lost, err := sjson.SetBytes(servertest.StripeEvent("evt_lost", "invoice.paid", `{"id":"in_1","object":"invoice"}`), "created", time.Now().AddDate(0, 0, -2).Unix())
	if err != nil {
		t.Fatal(err)
	}
	s.stripe.AddEvent(lost)
	operator := s.as("operator")
	form := operator.get("/").follow("Reconcile billing")
	form.press("Count what is missing", "reason", "An outage").is(http.StatusBadRequest).shows("[role=alert]", "how far back")
	form.press("Check now", "reason", "An outage", "since", time.Now().AddDate(0, 0, -5).Format(time.DateOnly))

	counted := operator.await(form.path(), "1 of 1 event never reached Redrive")
	operator.get("/events").lists("")
	counted.press("Take in 1 event", "reason", "The shop never saw it")
	operator.get(s.pageOf("evt_lost", "done")).shows("#timeline", "Recovered")
}

func TestCauseSaysWhyItsEventsCannotBeRefetched(t *testing.T) {
	s := newSite(t)
	s.send("billing", "evt_1", "charge.succeeded", `{"id":"ch_1","object":"charge"}`)
	s.as("operator").get(s.pageOf("evt_1", "failed")).follow("Others with this cause").shows("#refetch-why", "Every transition counts")
	s.as("operator").get("/events?state=failed").press("Refetch…").shows("h1", "Nothing to run").shows(".list", "Cannot be refetched", "Every transition counts")
}
