package e2e

import (
	"flag"
	"strings"
	"testing"
	"time"

	"redrive/internal/demo"
	"redrive/internal/review"
	"redrive/internal/testkit/assert"
)

var failures = flag.Int("failures", 200, "how many events the bad deploy fails in the on-call story")

// What tells the bad deploy's three causes apart.
const (
	schemaError  = "schema_mismatch"
	addressError = "invalid_address"
	crashError   = "HTTP 500"
)

func TestOnCallClearsABadDeployAndShipsNothingTwice(t *testing.T) {
	began := time.Now()
	s := startDemo(t, *failures, "")
	v := s.visit()
	v.patience += time.Duration(*failures) * 10 * time.Millisecond
	v.awaitRollback()
	paged := time.Now()

	v.signIn("operator")
	v.sees(schemaError, addressError, crashError, "Ships goods")
	v.pressIn("fulfilment", "Pause")
	v.fill("Reason", "Bad deploy")
	v.enter()
	v.sees("Paused")

	v.previews(schemaError)
	v.sees("Replay " + review.Number(int64(*failures*3/4)) + " events?")
	v.triesTenAndReleases("1000")

	v.previews(addressError)
	v.sees("Ships goods")
	v.press("Resume")
	v.fill("Reason", "The deploy is rolled back")
	v.enter()
	v.triesTenAndReleases("")

	// The operator copies from the shop's own page the orders that did ship.
	v.open(s.ShopURL)
	shipped, unshipped := v.value("took-effect"), v.value("no-effect")
	if shipped == "" || unshipped == "" {
		t.Fatalf("the shop crashed after shipping %q and before shipping %q; want some of each", shipped, unshipped)
	}
	v.settlesCrashes()
	v.sees("These may already have taken effect")
	v.fill("2. Paste those that did", shipped)
	v.press("Mark these done")
	v.confirmsAll("The shop says that these shipped", "Mark ")

	v.settlesCrashes()
	v.press("Include the " + review.Number(int64(strings.Count(unshipped, "\n"))))
	v.confirmsAll("The shop says that these did not ship", "Replay ")

	v.open("/events?source=store&state=failed")
	v.neverSees("evt_")
	t.Logf("%d failures: loaded in %s, cleared in %s", *failures, paged.Sub(began).Round(time.Second), time.Since(paged).Round(time.Second))

	var orders, shipments int
	assert.NoError(t, s.Pool.QueryRow(t.Context(), `
		select count(distinct order_id), count(*) from shop.shipments where substr(order_id, 5)::bigint between 100000 and 1100000`).Scan(&orders, &shipments))
	if want := *failures / 4; orders != want || shipments != want {
		t.Errorf("%d of the sale's orders shipped, in %d shipments; want %d of each", orders, shipments, want)
	}
	v.open(s.ShopURL)
	v.sees("Shipped twice\n0")
}

func (v *visitor) previews(cause string) {
	v.t.Helper()
	v.open("/review")
	v.pressIn(cause, "Replay…")
}

func (v *visitor) settlesCrashes() {
	v.t.Helper()
	v.open("/review")
	v.pressIn(crashError, "Settle…")
}

// triesTenAndReleases keeps the suggested rate if given none.
func (v *visitor) triesTenAndReleases(rate string) {
	v.t.Helper()
	v.fill("Reason", "The deploy is rolled back")
	v.press("Try 10 first")
	v.sees("10 succeeded, 0 failed")
	if rate != "" {
		v.fill("Events a second", rate)
	}
	v.press("Replay the remaining")
	v.sees("Finished: all")
}

func (v *visitor) confirmsAll(reason, button string) {
	v.t.Helper()
	v.fill("Reason", reason)
	v.press(button)
	v.sees("Finished: all")
}

func TestSupportAnswersATicketFromAnEmailAddress(t *testing.T) {
	s := startDemo(t, 40, "")
	v := s.visit()
	v.awaitRollback()
	private := []string{demo.NoAccessEmail, "Sample Customer", "Placeholder Street", "no plan is set up"}
	const ticket = "https://help.example.com/tickets/7421"

	v.signIn("support")
	v.shortcut("/")
	v.keys(" " + strings.ToUpper(demo.NoAccessEmail))
	v.enter()
	v.sees("1 event has failed and needs a person", "Grants or withdraws access", "unknown_plan", "Memberships team")
	v.neverSees(private...)
	if at := v.location(); at != "/lookup" {
		t.Errorf("the lookup led to %s", at)
	}
	v.fill("Ticket link", ticket)
	v.press("Escalate")
	v.sees(ticket)
	v.neverSees(private...)

	// The escalation has lifted its cause above the bad deploy's larger ones.
	v.signIn("operator")
	v.open("/review")
	v.shortcut("j")
	v.enter()
	v.sees("unknown_plan", ticket)
	v.press("evt_")
	v.press("Refetch")
	v.fill("Reason", "The plan is set up now")
	v.enter()
	v.sees("Accepted by the application")

	v.signIn("support")
	v.looksUp(demo.NoAccessEmail)
	v.sees("Nothing is late")
}
