package main

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"redrive/internal/testkit/assert"
	"redrive/internal/testkit/servertest"
	"redrive/web/console"
)

// The commands go through the API, so a page that has a command has an endpoint too.
func TestEveryPageHasACommand(t *testing.T) {
	browserOnly := []string{"/events/news"}
	commandOf := map[string]string{
		"/": "status", "/delays": "delays", "/rejections": "rejections", "/lookup": "lookup", "/me": "whoami",
		"/events": "events list", "/events/{id}": "events show", "/events/{id}/notes": "note", "/events/{id}/force": "replay",
		"/review": "review list", "/review/{id}": "review show", "/review/{id}/triage": "review triage", "/review/{id}/notes": "review note",
		"/routes/{name}/pause": "pause", "/routes/{name}/resume": "resume", "/sources/{name}/reconcile": "reconcile",
		"/batches": "batch list", "/batches/new": "batch preview", "/batches/{id}": "batch show",
		"/audit": "audit list", "/audit/access": "audit holders", "/audit/verify": "audit status", "/audit/export": "audit export",
		"/erasure": "erase preview", "/erasure/{id}": "erase confirm",
	}
	namesakes := strings.NewReplacer("/events/{id}/", "", "/batches/{id}/", "batch ")
	for _, route := range console.Routes() {
		if slices.Contains(browserOnly, route.Path) {
			continue
		}
		command, listed := commandOf[route.Path]
		if !listed {
			command = namesakes.Replace(route.Path)
		}
		expectExit(t, 0, "Usage: redrive "+command, command+" --help")
	}
}

func TestUnknownOutcomesAreSettledFromTheCommandLine(t *testing.T) {
	s := serveFailing(t, "operator", 0)
	s.App.Answer(http.StatusBadGateway, "")
	s.Accept("evt_lost")
	cause := s.Reaches("evt_lost", "failed").Get("cause").String()
	s.App.Answer(http.StatusOK, "")
	expectExit(t, 0, "(may have taken effect)", "review")
	expectExit(t, 0, "Causes that need a person: 1", "status --period day")
	expectExit(t, 0, "until a person acts: 1", "delays")
	for _, says := range []string{"Ships goods", "no provider API"} {
		expectExit(t, 0, says, "review show "+cause)
		expectExit(t, 0, says, "events show evt_lost")
	}

	batch := gjson.Get(expectExit(t, 0, `"total": 0`, "batch preview replay --json --cause "+cause), "id").String()
	expectExit(t, 0, "redrive batch include-unknown "+batch, "batch show "+batch)
	expectExit(t, 0, "in_evt_lost", "batch items "+batch+" --state left_out")
	assert.NoError(t, os.WriteFile("shipped.txt", []byte("in_evt_lost"), 0o600))
	expectExit(t, 0, "among the unknown outcomes of batch "+batch, "batch preview mark-done --ids shipped.txt --unknown-of "+batch)
	expectExit(t, 0, "To start: redrive batch start "+batch, "batch include-unknown "+batch)
	expectExit(t, 0, "a second time", "batch show "+batch)
	expectExit(t, 0, "1 succeeded", "batch start "+batch+" -r unshipped")

	t.Setenv("REDRIVE_TOKEN", s.Token("auditor"))
	expectExit(t, 0, "evt_lost", "audit list")
	if folded := expectExit(t, 0, "unshipped", "audit list --fold"); strings.Contains(folded, "evt_lost") {
		t.Errorf("the batch is not folded:\n%s", folded)
	}
}

func TestAnEscalationOfALateEventReachesTheCommandLine(t *testing.T) {
	s := serveFailing(t, "operator", 1)
	expectExit(t, 0, "To do: ", "status")
	expectExit(t, 0, "Paused", "pause fulfilment -r moving")
	s.Accept("evt_late")
	late := s.Reaches("evt_late", "pending").Get("id").String()
	expectExit(t, 0, "redrive escalate id:"+late, "lookup evt_late")
	expectExit(t, 0, "Escalated", "escalate id:"+late+" --ticket https://example.com/t/1")
	for _, command := range []string{"review", "status"} {
		expectExit(t, 0, "escalated evt_late: https://example.com/t/1", command)
	}
	expectExit(t, 0, "evt_0", "events --failed-first --limit 1")
	expectExit(t, 0, "2 events match", "events --limit 1")
	expectExit(t, 0, "invoice.paid", "events filters")
}

func TestAnEventIsShownWithItsRelatives(t *testing.T) {
	s := serveFailing(t, "operator", 1)
	s.Deliver("billing", servertest.StripeEvent("evt_next", "invoice.voided", `{"id":"in_evt_0","object":"invoice"}`))
	expectExit(t, 0, "evt_0", "events show evt_next")
	expectExit(t, 0, "kept until the event is resolved", "events show evt_0")

	s.Deliver("billing", servertest.StripeEvent("evt_0", "invoice.paid", `{"id":"in_other","object":"invoice"}`))
	conflict := s.API("operator", "GET", "/events?state=conflict", "").Get("events.0.id").String()
	expectExit(t, 0, "in_evt_0 in the original, in_other here", "events show id:"+conflict)
}

func TestAnAuditorNeedsOnlyAToken(t *testing.T) {
	serveFailing(t, "auditor", 0)
	expectExit(t, 0, "audit.view", "whoami")
	expectExit(t, 0, "intact", "audit status")
	expectExit(t, 0, "Last read in full", "audit status --verify")
	expectExit(t, 1, "fails verification", "audit status --expect-head 1:"+strings.Repeat("0", 64))
}
