package server_test

import (
	"fmt"
	"net/http"
	"testing"

	"redrive/internal/testkit/servertest"
)

func TestErasureTakesTheHandlersWordsFromTheirCause(t *testing.T) {
	s := servertest.Start(t, servertest.Options{Config: servertest.Billing + servertest.Fulfilment + `
[roles.privacy]
permissions = ["payload.erase", "events.triage"]`})
	// The name comes from the application's own records, so scrubbing cannot know it.
	s.App.Answer(http.StatusUnprocessableEntity, "no plan for Qqsurname")
	fail := func(id string) {
		s.Accept(id)
		s.Reaches(id, "failed")
	}
	erase := func(id string) {
		preview := s.API("privacy", http.MethodPost, "/erasures", fmt.Sprintf(`{"value":%q}`, id))
		reply := s.API("privacy", http.MethodPost, "/erasures/"+preview.Get("id").String()+"/confirm", `{"reason":"request 7","dismiss_unresolved":true}`)
		if reply.Get("receipt.erased").Int() != 1 {
			t.Fatalf("erasing %s: %s", id, reply.Body)
		}
	}
	expect := func(when string, want int) {
		t.Helper()
		var got int
		if err := s.Pool.QueryRow(t.Context(), `SELECT count(*) FROM redrive.causes WHERE pattern ILIKE '%qqsurname%'`).Scan(&got); err != nil || got != want {
			t.Errorf("%s, %d causes hold the words, want %d (%v)", when, got, want, err)
		}
	}

	fail("evt_1")
	fail("evt_2")
	erase("evt_1")
	expect("while another event has the cause", 1)
	erase("evt_2")
	expect("once none has", 0)
	fail("evt_3")
	expect("when the error returns", 1)
}

func TestPlannerStatisticsKeepNoCopyOfWhatCanBeErased(t *testing.T) {
	s := servertest.Start(t, servertest.Options{Config: servertest.Billing + servertest.Fulfilment})
	s.App.Answer(http.StatusUnprocessableEntity, "no plan for Qqsurname")
	for _, id := range []string{"evt_1", "evt_2"} {
		s.Accept(id)
		s.API("operator", http.MethodPost, "/events/"+s.Reaches(id, "failed").Get("id").String()+"/notes", `{"text":"Qqsurname called"}`)
	}
	if _, err := s.Pool.Exec(t.Context(), `
		INSERT INTO redrive.outbox (key, type, digest, size, payload) SELECT n, 'mail', '', 1, '"Qqsurname"' FROM generate_series(1, 2) n;
		ANALYZE`); err != nil {
		t.Fatal(err)
	}
	var copied []string
	if err := s.Pool.QueryRow(t.Context(), `
		SELECT array(SELECT tablename || '.' || attname FROM pg_stats s
		             WHERE schemaname = 'redrive' AND (s::text ILIKE '%qqsurname%' OR attname IN ('sealed', 'lookups')))`).Scan(&copied); err != nil || len(copied) > 0 {
		t.Errorf("the statistics hold values of %v (%v)", copied, err)
	}
}
