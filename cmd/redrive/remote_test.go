package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"redrive/internal/testkit/accesstest"
	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/property"
	"redrive/internal/testkit/providermock"
	"redrive/internal/testkit/servertest"
)

// serveFailing starts a server whose application is down, with that many failed events, and gives the commands a role's token.
func serveFailing(t *testing.T, role string, events int) *servertest.Server {
	s := servertest.Start(t, servertest.Options{Prefix: "/ops", Config: servertest.Billing + servertest.Fulfilment + `effect = "Ships goods"
[roles.privacy]
permissions = ["events.view", "events.lookup", "events.triage", "payload.reveal", "payload.erase", "audit.view"]
`})
	s.App.Answer(http.StatusServiceUnavailable, "BookingError")
	for n := range events {
		s.Accept(fmt.Sprint("evt_", n))
	}
	servertest.Until(t, "every event has failed", func() bool {
		return s.API(role, "GET", "/summary", "").Get("states.failed").Int() == int64(events)
	})
	t.Chdir(t.TempDir())
	t.Setenv("REDRIVE_URL", s.ConsoleURL)
	t.Setenv("REDRIVE_TOKEN", s.Token(role))
	return s
}

func TestCredentialsFromTheCommandLine(t *testing.T) {
	s := serveFailing(t, "support", 0)
	installAt(t, fmt.Sprintf("[console]\nurl = %q\n", s.ConsoleURL), s.DatabaseURL, pgtest.Key)
	t.Setenv("REDRIVE_URL", "")
	t.Setenv("REDRIVE_TOKEN", expectExit(t, 0, "", "token create --name ci --role operator --source billing"))
	expectExit(t, 0, "sees only billing", "drain")
	expectExit(t, 0, "operator (billing)", "token list")
	expectExit(t, 0, "Revoked", "token revoke ci")
	expectExit(t, 1, "has been revoked", "events")
	expectExit(t, 1, "auditor, operator, support", "token create --name ci --role admin")
	expectExit(t, 2, "--source is empty", "token create --name ci --role support --source=")

	link := expectExit(t, 0, s.ConsoleURL, "login-link --name on-call --role operator")
	if page := s.Do("GET", link, nil, nil); page.Status != http.StatusOK {
		t.Errorf("the link's page: %d", page.Status)
	}
	expectExit(t, 0, "on-call", "session list")
	expectExit(t, 0, "Revoked", "session revoke on-call")
	if page := s.Do("GET", link, nil, nil); page.Status != http.StatusUnauthorized {
		t.Errorf("the revoked link's page: %d", page.Status)
	}
}

func TestOneFailureFromListToReplay(t *testing.T) {
	s := serveFailing(t, "operator", 2)
	expectExit(t, 0, "fulfilment", "status")
	expectExit(t, 0, "add --cursor", "events --state failed --limit 1 --from 1h")
	expectExit(t, 0, "No events match", "events --to 2020-01-01")
	expectExit(t, 0, "Nothing was refused", "rejections")
	expectExit(t, 0, "evt_0", "lookup in_evt_0")
	expectExit(t, 0, "Noted", "note evt_0 called-back")
	expectExit(t, 0, "Payments on-call", "escalate evt_0 --ticket https://example.com/t/1")
	expectExit(t, 0, "BookingError", "events show evt_0")
	cause := gjson.Get(expectExit(t, 0, "503", "review --json"), "causes.0.id").String()
	expectExit(t, 0, "Updated", "review triage "+cause+" --assignee the-operator --status investigating")
	expectExit(t, 0, "Noted", "review note "+cause+" rolled-back")
	expectExit(t, 0, "investigating", "review --mine")
	expectExit(t, 0, "rolled-back", "review show "+cause)

	expectExit(t, 2, "--reason", "replay evt_0")
	expectExit(t, 1, "events.replay", "replay evt_0 -r fixed --token "+s.Token("support"))
	expectExit(t, 1, "did not succeed", "replay evt_0 -r hopeful --wait")
	s.App.Answer(http.StatusOK, "")
	expectExit(t, 0, "can act on the outside world", "replay evt_0 -r fixed --wait")
	expectExit(t, 0, "Dismissed", "dismiss evt_1 -r unwanted")
	expectExit(t, 0, "Restored", "restore evt_1 -r wanted")
	expectExit(t, 0, "Marked done", "mark-done evt_1 -r by-hand")

	t.Setenv("REDRIVE_TOKEN", s.Token("auditor"))
	records := gjson.Get(expectExit(t, 0, "", "audit list --action replay --json"), "records.#.[reason,outcome]|@ugly").Raw
	if want := `[["fixed","applied"],["hopeful","failed"],["fixed",""]]`; records != want {
		t.Errorf("records = %s, want %s", records, want)
	}
	expectExit(t, 0, "the-support", "audit export --format csv --denied")
	expectExit(t, 0, "the-operator", "audit holders")
}

func TestABatchFromAFileWithATrial(t *testing.T) {
	s := serveFailing(t, "operator", 15)
	s.App.Answer(http.StatusOK, "")
	list := "\ufeff"
	for n := range 12 {
		list += fmt.Sprintf("evt_%d \r\n", n)
	}
	if err := os.WriteFile("ids.txt", []byte(list), 0o600); err != nil {
		t.Fatal(err)
	}
	expectExit(t, 1, "names no events", "batch preview replay --ids -")
	batch := gjson.Get(expectExit(t, 0, `"total": 12`, "batch preview replay --ids ids.txt --json"), "id").String()
	expectExit(t, 0, "Ships goods", "batch show "+batch)
	expectExit(t, 0, "10 succeeded", "batch start "+batch+" -r trial --try-first")
	expectExit(t, 0, "12 succeeded", "batch resume "+batch+" -r worked --rate 100")
	expectExit(t, 0, "evt_11", "batch items "+batch+" --state succeeded")
	expectExit(t, 0, "finished", "batch list")

	s.App.Answer(http.StatusServiceUnavailable, "")
	rest := gjson.Get(expectExit(t, 0, "", "batch preview replay --state failed --json"), "id").String()
	expectExit(t, 1, "3 of its events failed", "batch start "+rest+" -r hopeful")
}

func TestRevokingATokenHaltsItsBatch(t *testing.T) {
	s := serveFailing(t, "operator", 8)
	installAt(t, "", s.DatabaseURL, pgtest.Key)
	s.App.Answer(http.StatusOK, "")
	batch := gjson.Get(expectExit(t, 0, "", "batch preview replay --json"), "id").String()
	expectExit(t, 0, "running", "batch start "+batch+" -r slowly --rate 0.2 --detach")
	expectExit(t, 0, "Revoked", "token revoke the-operator")
	t.Setenv("REDRIVE_TOKEN", accesstest.Token(t, s.Access, "operator"))
	expectExit(t, 1, "halted", "batch watch "+batch)
	expectExit(t, 0, "cancelled", "batch cancel "+batch)
}

func TestAPreviewSaysThatItsRouteIsPaused(t *testing.T) {
	serveFailing(t, "operator", 1)
	const warning = "Route fulfilment is paused, so nothing runs on it. Paused by the-operator: moving"
	expectNoWarning := func(line string) {
		t.Helper()
		if preview := expectExit(t, 0, "Nothing has run", line); strings.Contains(preview, "paused") {
			t.Errorf("%s:\n%s", line, preview)
		}
	}
	expectNoWarning("batch preview replay")
	expectExit(t, 0, "Paused", "pause fulfilment -r moving")
	expectExit(t, 0, warning, "batch preview replay")
	expectExit(t, 0, warning, "batch show "+gjson.Get(expectExit(t, 0, "", "batch preview replay --json"), "id").String())
	expectNoWarning("batch preview dismiss")
}

func TestLeavingAndErasing(t *testing.T) {
	s := serveFailing(t, "privacy", 1)
	expectExit(t, 0, "Paused", "pause fulfilment -r moving")
	body := servertest.StripeEvent("evt_held", "invoice.paid", `{"id":"in_1","object":"invoice","customer_email":"buyer@example.com"}`)
	s.Deliver("billing", body)
	expectExit(t, 0, "paused", "delays")
	expectExit(t, 1, "Payments on-call", "drain --timeout 1ms")
	s.App.Answer(http.StatusOK, "")
	expectExit(t, 0, "Resumed", "resume fulfilment -r moved")
	expectExit(t, 0, "1 failed, 0 pending", "drain")

	if redacted := expectExit(t, 0, "evt_held", "export -r leaving"); strings.Contains(redacted, "buyer@") || strings.Count(redacted, "\n") != 1 {
		t.Errorf("export = %s", redacted)
	}
	expectExit(t, 1, "payload.reveal", "export -r leaving --reveal -o done.jsonl --token "+s.Token("operator"))
	expectExit(t, 0, "", "export -r leaving --reveal --state done -o done.jsonl")
	expectExit(t, 1, "exists", "export -r leaving -o done.jsonl")
	var line struct {
		Body []byte `json:"body_base64"`
	}
	if saved, _ := os.ReadFile("done.jsonl"); json.Unmarshal(saved, &line) != nil || string(line.Body) != string(body) {
		t.Errorf("saved %s", saved)
	}

	expectExit(t, 0, string(body), "reveal evt_held -r dispute")
	erasure := gjson.Get(expectExit(t, 0, "evt_held", "erase preview Buyer@example.com --json"), "id").String()
	expectExit(t, 0, `"erased": 1`, "erase confirm "+erasure+" -r requested --json")
	expectExit(t, 0, "the-privacy: requested", "erase show "+erasure)
	expectExit(t, 1, "", "reveal evt_held -r dispute")
}

func TestReconcileAndRefetch(t *testing.T) {
	stripe := providermock.NewStripe(t)
	s := servertest.Start(t, servertest.Options{
		Config: servertest.Billing + fmt.Sprintf("api_key = %q\napi_url = %q\n", stripe.Key, stripe.URL) + servertest.Fulfilment,
	})
	t.Setenv("REDRIVE_URL", s.ConsoleURL)
	t.Setenv("REDRIVE_TOKEN", s.Token("operator"))
	s.App.Answer(http.StatusServiceUnavailable, "")
	stripe.AddEvent(servertest.StripeEvent("evt_lost", "invoice.paid", `{"id":"in_1","object":"invoice","status":"open"}`))
	expectExit(t, 0, "Nobody has asked", "reconcile billing --latest")
	expectExit(t, 2, "--reason", "reconcile billing")
	expectExit(t, 2, "can't be used together", "reconcile billing --latest --dry-run")
	expectExit(t, 0, "Asked for a check", "reconcile billing -r outage --detach")
	s.Reaches("evt_lost", "failed")
	servertest.Until(t, "the check has finished", func() bool {
		return s.API("operator", "GET", "/sources/billing/reconcile", "").Get("state").String() == "finished"
	})
	expectExit(t, 0, "by the-operator", "reconcile billing --latest")
	expectExit(t, 0, "finished", "reconcile billing -r counting --since 1h --dry-run")
	expectExit(t, 0, `"missing": 0`, "reconcile billing -r again --json")

	s.App.Answer(http.StatusOK, "")
	stripe.SetObject("", []byte(`{"id":"in_1","object":"invoice","status":"paid"}`))
	expectExit(t, 0, "is done", "refetch evt_lost -r stale --wait")
	expectExit(t, 0, "data.object.status: open in the event, paid at the provider", "events show evt_lost")
	if calls := s.App.Calls(); gjson.GetBytes(calls[len(calls)-1].Body, "data.object.status").String() != "paid" {
		t.Errorf("the application got %s", calls[len(calls)-1].Body)
	}
}

func TestNoTextControlsTheTerminalOrChangesInJSON(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\x1b[2J", "\u009b", "\u202e", "\U000e0041", "\r", "\t", "\x7f", `\`}))
	property.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "text"), "")
		var words, encoded strings.Builder
		_ = printTo(&words, func(p printer) { p.row("label", text) })
		_ = printTo(&encoded, func(p printer) { p.json(text) })
		for _, printed := range []string{words.String(), encoded.String()} {
			if strings.ContainsFunc(strings.TrimSuffix(printed, "\n"), func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf) }) {
				t.Fatalf("printed %q", printed)
			}
		}
		var decoded string
		if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || decoded != text {
			t.Fatalf("%q came back as %q (%v)", text, decoded, err)
		}
	})
}

func TestEmptyCellsKeepColumnsInLine(t *testing.T) {
	var out strings.Builder
	_ = printTo(&out, func(p printer) {
		p.row("A", "B", "C")
		p.row("1", "wide", "")
		p.row("2", "x", "y")
	})
	if want := "A  B     C\n1  wide\n2  x     y\n"; out.String() != want {
		t.Errorf("printed %q, want %q", &out, want)
	}
}
