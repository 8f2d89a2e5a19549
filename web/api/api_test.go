package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"redrive/internal/testkit/pgtest"
	"redrive/internal/testkit/servertest"
)

func TestInputIsCheckedAndExplained(t *testing.T) {
	p := populate(t, "")
	for _, c := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"GET /events?state=&source=&route=&type=&q=&from=&limit=", "", 200, "evt_1"},
		{"GET /events?state=+Failed&from=2020-01-01T09:00:00+09:00", "", 200, "evt_1"},
		{"GET /events?state=done", "", 200, `"events":[],"next_cursor":null`},
		{"GET /events?stat=failed", "", 400, "takes: state, status"},
		{"GET /events?state=failed&state=done", "", 400, "only once"},
		{"GET /events?state=broken", "", 400, "must be pending"},
		{"GET /events?order=attention", "", 200, "evt_1"},
		{"GET /events?order=oldest", "", 400, "must be attention"},
		{"GET /events?limit=ten", "", 400, "whole number"},
		{"GET /events?from=yesterday", "", 400, "RFC 3339"},
		{"GET /events?cursor=nonsense", "", 400, "cursor"},
		{"GET /events?q=%zz", "", 400, "encoded"},
		{"GET /events/evt_1", "", 404, "no such event"},
		{"GET /events/99999999999999999999", "", 404, "no such event"},
		{"GET /nothing", "", 404, "no such endpoint"},
		{"GET /events/{id}/replay", "", 405, "only POST"},
		{"POST /lookup?value=evt_1", "", 400, "takes: from, to, cursor, limit"},
		{"POST /lookup?to=2020-01-01T00:00:00Z", `{"value": "evt_1"}`, 200, `"events":[]`},
		{"POST /lookup", `{"value": "evt_1", "from": "2020-01-01T00:00:00Z"}`, 200, `"events":[{`},
		{"POST /lookup?limit=1", "\ufeff{\"value\": \"evt_1\"}\r\n", 200, "evt_1"},
		{"POST /events/{id}/replay", "", 400, "reason"},
		{"POST /events/{id}/replay", "reason=fixed", 400, "one JSON object"},
		{"POST /events/{id}/replay", `{"reason": "a"} {}`, 400, "one JSON object"},
		{"POST /events/{id}/replay", `{"reason": "a", "force": "yes"}`, 400, "true or false"},
		{"POST /events/{id}/replay", `{"reason": "a", "revision": "1"}`, 400, `\"revision\" must be a whole number`},
		{"POST /sources/billing/reconcile", `{"reason": "a", "since": "today"}`, 400, `\"since\" must be an RFC 3339`},
		{"POST /events/{id}/replay", `{"reason": "` + strings.Repeat("x", 70_000) + `"}`, 400, "limit of 65536 bytes"},
		{"POST /batches", `{"action": "replay", "filter": {"rout": "fulfilment"}}`, 400, `no field \"rout\" here. This endpoint takes: state`},
		{"POST /batches", `{"action": "replay", "filter": {"route": "other"}, "Filter": {}}`, 400, `\"Filter\" can be given only once`},
		{"POST /batches", `{"action": "replay", "filter": []}`, 400, `\"filter\" must be an object`},
		{"POST /batches", `{"Action": "replay", "FILTER": {"Cause": "one"}}`, 400, `\"filter.cause\" must be a string of digits`},
		{"POST /lookup", `{"Value": "evt_1"}`, 200, `"events":[{`},
		{"POST /lookup", "{\"value\": \"caf\xe9\"}", 400, "UTF-8"},
		{"POST /batches", `{"action": "replay", "filter": {"cause": 1}}`, 400, "string of digits"},
		{"POST /batches", `{"action": "replay", "filter": {"from": "today"}}`, 400, "RFC 3339"},
		{"POST /batches", `{"filter": ` + strings.Repeat("[", 100_000), 400, "must be an object"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		reply := p.API("operator", method, p.ids.Replace(path), c.body)
		if reply.Status != c.status || !strings.Contains(reply.Body, c.says) || reply.Header.Get("Cache-Control") != "no-store" {
			t.Errorf("%s with %.60s: %d %.300s, want %d with %s", c.request, c.body, reply.Status, reply.Body, c.status, c.says)
		}
	}
	if calls := len(p.App.Calls()); calls != 1 {
		t.Errorf("%d calls to the application, want only the first delivery", calls)
	}
}

func TestARefusedActionIsRecordedEvenWithABadBody(t *testing.T) {
	p := populate(t, "")
	p.API("support", "POST", p.ids.Replace("/events/{id}/replay"), "not JSON")
	denials := p.API("auditor", "GET", "/audit?denied=true&action=replay", "").Get("records.#.[actor,event_id]").Raw
	if denials != `[["the-support","evt_1"]]` {
		t.Errorf("denials = %s", denials)
	}
}

func TestPagesCoverAListOnce(t *testing.T) {
	s := servertest.Start(t, servertest.Options{})
	var want, got []string
	for n := range 7 {
		want = slices.Insert(want, 0, fmt.Sprint("evt_", n))
		s.Accept(want[0])
		s.Reaches(want[0], "done")
	}
	for cursor := ""; ; {
		page := s.API("support", "GET", "/events?limit=3&cursor="+cursor, "")
		for _, id := range page.Get("events.#.event_id").Array() {
			got = append(got, id.String())
		}
		if cursor = page.Get("next_cursor").String(); cursor == "" {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %q, want %q", got, want)
	}
}

func TestBatchesAreListedByWhenTheyStarted(t *testing.T) {
	p := populate(t, "")
	p.API("operator", "POST", p.ids.Replace("/batches/{id}/start"), `{"reason": "fixed"}`)
	for query, want := range map[string]int64{"": 1, "?from=2020-01-01T00:00:00Z": 1, "?to=2020-01-01T00:00:00Z": 0, "?from=2999-01-01T00:00:00Z": 0} {
		if reply := p.API("support", "GET", "/batches"+query, ""); reply.Status != http.StatusOK || reply.Get("batches.#").Int() != want {
			t.Errorf("%q: %d %s, want %d batches", query, reply.Status, reply.Body, want)
		}
	}
}

func TestARevealedPayloadIsOnlyADownload(t *testing.T) {
	p := populate(t, "")
	body := servertest.StripeEvent("evt_2", "invoice.paid", `{ "id":"in_2", "memo":"<script>\u00e9" }`)
	p.Deliver("billing", body)
	reply := p.API("root", "POST", "/events/"+p.Reaches("evt_2", "failed").Get("id").String()+"/reveal", `{"reason": "dispute"}`)
	if reply.Body != string(body) {
		t.Errorf("revealed %q", reply.Body)
	}
	for name, want := range map[string]string{"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"} {
		if got := reply.Header.Get(name); got != want {
			t.Errorf("%s = %q, want %q", name, got, want)
		}
	}
}

func TestTheAPISaysWhenTheDatabaseIsAway(t *testing.T) {
	database := pgtest.NewServer(t)
	s := servertest.Start(t, servertest.Options{DatabaseURL: database.URL()})
	s.Token("support")
	database.Crash()
	reply := s.API("support", "GET", "/summary", "")
	if reply.Status != http.StatusServiceUnavailable || reply.Header.Get("Retry-After") == "" || reply.Get("error.code").String() != "unavailable" {
		t.Errorf("%d %v %s", reply.Status, reply.Header, reply.Body)
	}
	database.Start()
	servertest.Until(t, "the API answers again", func() bool { return s.API("support", "GET", "/summary", "").Status == http.StatusOK })
}
