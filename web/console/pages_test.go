package console_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/servertest"
)

func TestSupportLooksUpAndEscalates(t *testing.T) {
	s := newSite(t)
	s.failed("evt_1")
	support := s.as("support")
	answer := support.get("/lookup").press("Look up", "value", " "+strings.ToUpper(customerEmail)).
		lists("evt_1").shows("[aria-label=Answer]", "Payments on-call", "422").hides(customerEmail, strings.ToUpper(customerEmail))
	if answer.url.RawQuery != "" {
		t.Errorf("the lookup went to %s", answer.url)
	}
	const ticket = "https://tickets.example.com/42"
	answer.press("Escalate", "ticket", ticket).shows("[role=status]", "Escalated")

	operator := s.as("operator")
	cause := operator.get("/review").shows("#causes", "Needs a person", "1 cause", "1 customer waiting").follow("422").shows("a[rel=noreferrer]", ticket)
	operator.get("/review?assignee=me").shows("main", "Nothing is assigned to you")
	cause.press("Take it").shows("#standing", "Investigating").press("Add note", "text", "Rolling back").shows(".timeline", "Rolling back")
	operator.get("/review?assignee=me").shows("#causes", "422", "the-operator")

	if miss := support.post("/lookup", "value", "typo@example.com").lists(""); miss.field("value") != "typo@example.com" {
		t.Error("a value that found nothing must stay, to be corrected")
	}
}

func TestErasureEndsWithAReceipt(t *testing.T) {
	s := newSite(t)
	event, admin := s.failed("evt_1"), s.as("admin")
	admin.get("/erasure").press("Preview", "value", customerEmail).shows("main", "evt_1", "1 unresolved event").hides(customerEmail).
		press("Erase payloads", "reason", "Asked to", "dismiss_unresolved", "true").shows("[aria-label=Receipt]", "1 event erased", "the-admin", "Asked to")
	admin.get(event).shows("#standing", "Dismissed").shows("#replay-why", "payload").hides(handlerWords)
}

func TestEmptyConsoleHelpsAndRejectionsNameTheFix(t *testing.T) {
	s := newSite(t)
	viewer := s.as("support")
	for path, help := range map[string]string{
		"/": "Set-up", "/events": "No events yet", "/review": "Nothing to review", "/delays": "Nothing is waiting",
		"/batches": "No batches yet", "/rejections": "Nothing was refused",
	} {
		viewer.get(path).is(http.StatusOK).shows("main", help)
	}
	for _, path := range []string{"/nowhere", "/events/12", "/events/evt_1", "/review/99999999999999999999", "/batches/-1", "/audit/export"} {
		viewer.get(path).is(http.StatusNotFound).shows("main", "Go to the overview")
	}
	viewer.get("").shows("h1", "Overview")

	s.Do(http.MethodPost, s.HooksURL+"/hooks/billing", nil, []byte("{}"))
	viewer.await("/rejections", "1 request refused").shows("main", "Likely fix", "Payments on-call", "never accepted")
}

func TestAssetsAreCachedUnderTheirDigest(t *testing.T) {
	s := newSite(t)
	nobody := &person{t, s.ConsoleURL, &http.Client{}}
	assets := nobody.get("/").Find("link[href], script[src]")
	if assets.Length() != 3 {
		t.Fatalf("the sign-in page has %d assets", assets.Length())
	}
	for _, asset := range assets.EachIter() {
		path := strings.TrimPrefix(asset.AttrOr("href", asset.AttrOr("src", "")), prefix)
		if cache := nobody.get(path).is(http.StatusOK).header.Get("Cache-Control"); !strings.Contains(cache, "immutable") {
			t.Errorf("%s is cached as %q", path, cache)
		}
	}
	nobody.get("/static/console.0.css").is(http.StatusNotFound)
}

func TestBrokenTrailIsTheFirstThingAnAuditorSees(t *testing.T) {
	s := newSite(t)
	auditor := s.as("auditor")
	trail := auditor.get("/audit").shows(".verdict", "intact")
	trail.press("Verify against it", "expect_head", trail.words("pre")).shows(".verdict", "intact")
	trail.press("Verify against it", "expect_head", "nonsense").is(http.StatusBadRequest).shows("[role=alert]", "A head is")

	const edit = `ALTER TABLE redrive.audit DISABLE TRIGGER USER; UPDATE redrive.audit SET reason = 'edited' WHERE seq = 1`
	if _, err := s.Pool.Exec(t.Context(), edit); err != nil {
		t.Fatal(err)
	}
	trail.press("Verify now").shows(".verdict", "fails verification", "Record 1 ")
	auditor.get("/audit").shows(".verdict", "fails verification")
}

func TestFormsReturnOnlyToTheConsole(t *testing.T) {
	operator := newSite(t).as("operator")
	for _, target := range []string{"//127.0.0.1:1/", "/../../elsewhere", "http://127.0.0.1:1/", `/\127.0.0.1:1`} {
		if got := operator.post("/me", "zone", "UTC", "return_to", target); !strings.HasPrefix(got.url.String(), operator.base+"/") {
			t.Errorf("%q led to %s", target, got.url)
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	s := newSite(t)
	const markup = `"'></textarea></pre><marquee>é`
	const typed = markup + "\x00\xff"
	quoted, _ := json.Marshal(markup)
	s.App.Answer(http.StatusBadRequest, typed)
	s.send("billing", "evt_"+markup, markup, fmt.Sprintf(`{"id":%[1]s,"object":%[1]s,%[1]s:1}`, quoted))
	event, admin := s.pageOf("evt_"+markup, "failed"), s.as("admin")
	cause := admin.get(event).follow("Others with this cause").path()
	batch := admin.post("/batches", "action", "dismiss", "list", "evt_"+markup+"\n"+typed)

	pages := []*page{
		batch,
		admin.post(event+"/notes", "text", typed).shows("#timeline", markup),
		admin.post(event+"/escalate", "text", typed, "ticket", "javascript:"+markup).is(http.StatusBadRequest),
		admin.post(cause+"/triage", "assignee", typed, "status", "open"),
		admin.post(cause+"/notes", "text", typed).shows(".timeline", markup),
		admin.post("/routes/fulfilment/pause", "reason", typed),
		admin.post("/lookup", "value", typed),
		admin.post("/me", "zone", typed),
		admin.post("/batches", "action", typed, "list", typed, "type", typed),
	}
	query := url.Values{"q": {typed}, "type": {typed}, "source": {typed}, "route": {typed}, "actor": {typed}, "event_id": {typed}, "done": {typed}}.Encode()
	for _, path := range []string{"/", "/events", "/review", event + "/replay", "/routes/fulfilment/resume", "/events?" + query, "/audit?" + query, "/review?" + query} {
		pages = append(pages, admin.get(path).is(http.StatusOK))
	}
	pages = append(pages, batch.press("Dismiss 1 event", "reason", typed), admin.get("/audit").shows("tbody", markup))
	for _, p := range pages {
		if p.status >= http.StatusInternalServerError || p.Find("marquee").Length() > 0 || !utf8.ValidString(p.body) || strings.Contains(p.body, "\x00") {
			t.Errorf("%s gave %d, or did not keep text as text", p.url, p.status)
		}
	}
}

func TestOddParametersAreAnsweredOrRefused(t *testing.T) {
	s := newSite(t)
	s.failed("evt_1")
	admin := s.as("admin")
	batch := admin.post("/batches", "action", "replay", "state", "failed").path()
	for _, value := range []string{"0001-01-02", "9999-12-31", "-1", "9223372036854775807", "1e999", "%", "\x00", strings.Repeat("x", 5000)} {
		for path, names := range map[string]string{
			"/events": "from to limit cursor cause status zone", "/events/news": "mark", "/audit": "from to limit cursor event batch",
			"/audit/access": "permission", "/batches": "cursor", "/batches/new": "from action", batch: "cursor state", "/": "period",
		} {
			for name := range strings.FieldsSeq(names) {
				if got := admin.get(path + "?" + values(name, value).Encode()); got.status != http.StatusOK && got.status != http.StatusBadRequest {
					t.Errorf("%s with %s=%.30q gave %d", path, name, value, got.status)
				}
			}
		}
	}
	admin.get("/events?from=0001-01-02&to=9999-12-31").lists("evt_1")
	admin.post("/me", "zone", strings.Repeat("x", 100_000)).is(http.StatusBadRequest).shows("[role=alert]", "too large")
}

func TestPagesSayWhenTheDatabaseIsDown(t *testing.T) {
	t.Parallel()
	database := pgtest.NewServer(t)
	s := &site{Server: servertest.Start(t, servertest.Options{Prefix: prefix, DatabaseURL: database.URL()}), t: t}
	viewer := s.as("support")
	database.Crash()
	viewer.get("/events").is(http.StatusServiceUnavailable).shows("[role=alert]", "database")
	database.Start()
	viewer.await("/events", "No events yet")
}
